"""Checks of the harness itself: specs against themselves, and verdicts against Arb."""
