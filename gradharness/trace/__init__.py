"""A function of any framework, run on one example, to a program."""
