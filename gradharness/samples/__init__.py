"""Samples: the points at which every backend is judged."""
