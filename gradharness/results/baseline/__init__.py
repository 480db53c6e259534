"""Baselines: the findings that a repository knows of, and the verdict on a run given them."""
