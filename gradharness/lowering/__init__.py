"""A record to a program of scalars."""
