"""Refusing an example that will not fit, before anything is copied."""

from collections.abc import Mapping
from math import prod

import psutil

from gradharness.errors import UsageError

# For each number of the example: its copies, results, gradients and their truths in float64.
_BYTES_A_NUMBER = 96
_BYTES_A_RESULT = 8


def free_bytes() -> int:
    free = int(psutil.virtual_memory().available)
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(process, "rlimit") else -1
    if limit >= 0:
        free = min(free, limit - process.memory_info().vms)
    return max(free, 0)


def refuse_unless_it_fits(shapes: Mapping[str, tuple[int, ...]], intermediates: int = 0) -> None:
    """`intermediates` counts the numbers in the results of all its ops, once that is known."""
    needed = _BYTES_A_NUMBER * sum(map(prod, shapes.values())) + _BYTES_A_RESULT * intermediates
    free = free_bytes()
    if needed <= free:
        return
    name = max(shapes, key=lambda name: prod(shapes[name]))
    shape, share = list(shapes[name]), free / needed
    for axis, size in enumerate(shape):
        shape[axis] = max(1, int(size * share))
        share *= size / shape[axis]
    raise UsageError(
        f"it needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free: "
        f"{name} of shape {tuple(shape)} would fit, in place of {shapes[name]}"
    )
