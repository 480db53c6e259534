"""A folder for each framework, with all that knows it."""
