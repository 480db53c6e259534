"""Checking a function on whole arrays, against a replay in float64 or against differences."""
