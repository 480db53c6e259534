"""A Python function that launches Warp kernels, called under a tape."""
