"""Speed and detection, each measured beside its alternative in one run."""
