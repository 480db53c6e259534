"""The judge: numbers in, outcomes out. It reads no file and asks no oracle."""
