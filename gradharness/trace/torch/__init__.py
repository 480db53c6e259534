"""Tracing torch, at the level of its ATen ops."""
