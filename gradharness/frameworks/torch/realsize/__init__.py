"""A torch function or module, called on whole tensors."""
