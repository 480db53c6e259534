"""Spaces: what one argument or result is, and all that follows from that."""
