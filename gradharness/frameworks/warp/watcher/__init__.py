"""Noticing a step that is not finite, and keeping what it takes to record it."""
