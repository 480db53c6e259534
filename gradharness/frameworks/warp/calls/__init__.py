"""Running a batch of points in Warp, in each mode."""
