"""Recording the launches of a Warp function."""
