"""The judge and the oracle together."""
