"""The warnings that torch gives for the same calls."""

import warnings

import torch


def warn(message: str, stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as that of `warnings.warn` does."""
    # torch.compile cannot trace a warning.
    if not torch.compiler.is_compiling():
        warnings.warn(message, stacklevel=stacklevel + 1)
