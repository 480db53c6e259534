"""Expressions: parsed, lowered to a graph of scalars, differentiated and evaluated."""
