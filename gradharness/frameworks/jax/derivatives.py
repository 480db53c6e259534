"""Functions that take a first derivative, so that checking them checks a second one.

Scripts quote these, so they use JAX alone.
"""

from collections.abc import Callable
from typing import Any

import jax


def reverse(function: Callable[..., Any], moving: list[int], count: int, *arrays: Any) -> Any:
    """From `count` arguments and a cotangent for each floating result to the gradients."""

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        results = jax.tree.leaves(function(*(given.get(*x) for x in enumerate(arrays[:count]))))
        return [y for y in results if jax.numpy.issubdtype(y.dtype, jax.numpy.inexact)]

    results, pull = jax.vjp(of_moving, *(arrays[k] for k in moving))
    seeds = [seed.astype(y.dtype) for y, seed in zip(results, arrays[count:], strict=True)]
    return list(pull(seeds))


def forward(function: Callable[..., Any], moving: list[int], count: int, *arrays: Any) -> Any:
    """From `count` arguments and a tangent for each that moves to the results' tangents."""

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        results = jax.tree.leaves(function(*(given.get(*x) for x in enumerate(arrays[:count]))))
        return [y for y in results if jax.numpy.issubdtype(y.dtype, jax.numpy.inexact)]

    return jax.jvp(of_moving, tuple(arrays[k] for k in moving), arrays[count:])[1]
