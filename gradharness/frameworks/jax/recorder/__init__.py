"""A function of JAX, run once, to a record."""
