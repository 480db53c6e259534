"""The frameworks under test. docs/backends.md describes how each is run."""
