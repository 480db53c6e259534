"""How each framework runs a program and finds its derivatives."""
