"""A JAX function or module, called on whole arrays."""
