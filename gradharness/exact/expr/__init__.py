"""Expressions: graphs of primitives, the language that writes them, and their interpreter."""
