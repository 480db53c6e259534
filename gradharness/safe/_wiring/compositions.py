"""Ops that are another safe op on broadcast arrays. They are the same in torch and in JAX."""

import math
from collections.abc import Callable, Mapping
from typing import Any

Function = Callable[..., Any]


def compositions(
    safe: Mapping[str, Function], where: Function, triangle: Callable[[Any], Any], module: str
) -> dict[str, Function]:
    """`triangle` gives the square mask of a vector's beginnings."""

    def cumprod(v: Any) -> Any:
        """The running product along the last axis."""
        return safe["prod"](where(triangle(v), v[..., None, :], 1))

    def logcumsumexp(v: Any) -> Any:
        """The running logsumexp along the last axis. Memory grows as the length squared."""
        sums = safe["logsumexp"](where(triangle(v), v[..., None, :], -math.inf))
        return where(triangle(v)[:1].reshape(-1), v, sums)  # the first has slope 1, even if masked

    def cdist(a: Any, b: Any) -> Any:
        """The distance from each row of a to each row of b. The gradient at equal points is 0."""
        return safe["distance"](a[..., :, None, :], b[..., None, :, :])

    found: list[Function] = [cumprod, logcumsumexp, cdist]
    for function in found:
        function.__module__, function.__qualname__ = module, function.__name__
    return {function.__name__: function for function in found}
