"""Ops that are another safe op on broadcast arrays. They are the same in torch and in JAX."""

import math
from collections.abc import Callable, Mapping
from typing import Any

Function = Callable[..., Any]

_SHORT = 4  # entries, for which a call for each beginning is quicker than one for all


def _is_short(v: Any) -> bool:
    """A length that is being traced may be long."""
    return isinstance(v.shape[-1], int) and 1 < v.shape[-1] <= _SHORT


def compositions(
    safe: Mapping[str, Function],
    where: Function,
    stack: Function,
    triangle: Callable[[Any], Any],
    module: str,
) -> dict[str, Function]:
    """`triangle` gives the square mask of a vector's beginnings."""

    def of_each_beginning(name: str, v: Any) -> Any:
        ends = range(2, v.shape[-1] + 1)
        return stack([v[..., 0], *(safe[name](v[..., :end]) for end in ends)], -1)

    def cumprod(v: Any) -> Any:
        """The running product along the last axis."""
        if _is_short(v):
            return of_each_beginning("prod", v)
        return safe["prod"](where(triangle(v), v[..., None, :], 1))

    def logcumsumexp(v: Any) -> Any:
        """The running logsumexp along the last axis. Memory grows as the length squared."""
        if _is_short(v):
            return of_each_beginning("logsumexp", v)
        sums = safe["logsumexp"](where(triangle(v), v[..., None, :], -math.inf))
        return where(triangle(v)[:1].reshape(-1), v, sums)  # the first has slope 1, even if masked

    def cdist(a: Any, b: Any) -> Any:
        """The distance from each row of a to each row of b. The gradient at equal points is 0."""
        return safe["distance"](a[..., :, None, :], b[..., None, :, :])

    found: list[Function] = [cumprod, logcumsumexp, cdist]
    for function in found:
        function.__module__, function.__qualname__ = module, function.__name__
    return {function.__name__: function for function in found}
