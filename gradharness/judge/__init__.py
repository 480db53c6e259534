"""Answers and their truth in, outcomes out."""
