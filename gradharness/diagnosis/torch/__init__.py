"""Watching and recording a step of torch."""
