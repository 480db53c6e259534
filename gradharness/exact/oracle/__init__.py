"""The oracle: what mathematics says at each point, to mpmath's authority."""
