"""From numpy arrays to Warp's answers. Scripts quote these, so they use nothing of ours."""

from typing import Any

import numpy as np
import warp as wp

DEVICE = "cpu"  # a script sets its own


def native(array: Any, dtype: str) -> Any:
    return wp.array(np.array(array, dtype), getattr(wp, dtype), device=DEVICE, requires_grad=True)


def floats(function: Any, *arrays: Any) -> Any:
    results = function(*arrays)
    return results if isinstance(results, list) else [results]


def values(function: Any, arrays: Any, dtype: str) -> Any:
    return [np.array(y.numpy(), float) for y in function(*(native(x, dtype) for x in arrays))]


def reverse_mode(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    args = [native(x, dtype) for x in arrays]
    with wp.Tape() as tape:
        results = function(*args)
    for result, seed in zip(results, seeds, strict=True):
        result.grad.assign(seed.astype(dtype))
    tape.backward()
    return [np.array(x.grad.numpy(), float) for x in args]
