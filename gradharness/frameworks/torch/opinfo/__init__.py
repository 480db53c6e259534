"""PyTorch's own list of its ops, each checked as a function that is its own spec."""
