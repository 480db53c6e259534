"""Tracing Warp, through the source of its functions."""
