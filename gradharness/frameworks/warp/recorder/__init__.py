"""A function of Warp, run once, to a record."""
