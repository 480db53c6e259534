"""The arithmetics in which the interpreter runs: mpmath, float64 and intervals."""
