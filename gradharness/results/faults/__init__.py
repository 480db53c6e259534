"""Faults: the findings of a run, gathered by cause and ranked by harm."""
