"""The gate: whether a run conforms, and how that is written and told."""
