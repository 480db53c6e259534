"""What is tried: the grid, the search, an example, and the cotangents."""
