"""Watching and recording a step of JAX."""
