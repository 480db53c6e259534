"""The real-size check, standing in for a framework's own gradient check."""
