"""Specs: the files, what they mean, and the catalogue of built-in ones."""
