"""Tracing JAX, through its jaxprs."""
