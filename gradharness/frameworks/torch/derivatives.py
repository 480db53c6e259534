"""Functions that take a first derivative, so that checking them checks a second one.

Scripts quote these, so they use torch alone.
"""

from collections.abc import Callable
from typing import Any

import torch


def reverse(function: Callable[..., Any], moving: list[int], count: int, *arrays: Any) -> Any:
    """From `count` arguments and a cotangent for each result to the gradients."""
    args = [x.requires_grad_() if k in moving else x for k, x in enumerate(arrays[:count])]
    results = function(*args)
    results = results if isinstance(results, tuple | list) else [results]
    results = [y for y in results if torch.is_tensor(y) and y.requires_grad]
    inputs, cotangents = [args[k] for k in moving], arrays[count:]
    found = torch.autograd.grad(results, inputs, cotangents, create_graph=True, allow_unused=True)
    return [gradient for gradient in found if gradient is not None]


def forward(function: Callable[..., Any], moving: list[int], count: int, *arrays: Any) -> Any:
    """From `count` arguments and a tangent for each that moves to the results' tangents."""

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        results = function(*(given.get(k, x) for k, x in enumerate(arrays[:count])))
        results = results if isinstance(results, tuple | list) else [results]
        return [y for y in results if torch.is_tensor(y) and y.dtype.is_floating_point]

    return torch.func.jvp(of_moving, tuple(arrays[k] for k in moving), arrays[count:])[1]
