"""The judge: numbers in, outcomes out."""
