"""A function of torch, run once, to a record."""
