"""Every module here is a table of bindings: see gradharness.backends.table."""
