"""The package's version, where any part may read it."""

__version__ = "0.5.0"
