"""A test for each cell, for pytest and for unittest. See docs/framework-ci.md."""
