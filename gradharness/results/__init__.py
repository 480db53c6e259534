"""The results file: all that the report, the baseline and the diff read."""
