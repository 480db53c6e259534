"""The mathematics of JAX's primitives."""
