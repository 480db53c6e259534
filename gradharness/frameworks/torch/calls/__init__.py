"""Running a batch of points in torch, in each mode."""
