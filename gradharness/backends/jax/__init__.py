"""The JAX backend. Importing this package alone does not import the framework."""
