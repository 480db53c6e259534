"""Judging the calls of a framework's own ops on whole arrays."""
