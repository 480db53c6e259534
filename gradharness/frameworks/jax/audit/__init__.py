"""The calls of JAX's own functions, for an audit."""
