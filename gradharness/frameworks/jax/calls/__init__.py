"""Running a batch of points in JAX, in each mode."""
