"""The frameworks under test. docs/contributing/backends.md describes how each is run."""
