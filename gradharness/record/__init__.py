"""A function's array ops in order, with their source lines: what every tool here starts from."""
