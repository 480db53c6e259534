"""The ops that take arrays of any size. They are the same in torch and in JAX.

A small matrix or a short row goes to its unrolled formula, which is quicker for a batch of them.
A scan needs to know its length, so a row whose length is being traced takes every pair of entries.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

from gradharness.safe._arrays import determinants, scans, spectra
from gradharness.safe._arrays.determinants import symmetric_part
from gradharness.safe._arrays.interface import Arrays
from gradharness.safe._graph.registry import OPS

Function = Callable[..., Any]

_SHORT = 4  # entries, for which an unrolled formula is quicker than a scan
MOST_DIFFERENCES = 1 << 20  # that `cdist` holds at a time

_OF_MATRICES: dict[str, Function] = {
    "det": determinants.det,
    "slogdet": determinants.slogdet,
    "inv": determinants.inv,
    "solve": lambda xp, a, b: determinants.solve(xp, a, b[..., None])[..., 0],
    "cholesky": lambda xp, a: determinants.cholesky(
        xp, symmetric_part(a), lambda x: xp.cholesky(symmetric_part(x))[0]
    ),
    "eigvalsh": lambda xp, a: spectra.eigvalsh(xp, symmetric_part(a)),
    "sqrtm": lambda xp, a: spectra.sqrtm(xp, symmetric_part(a)),
    "polar": spectra.polar,
    "svdvals": spectra.svdvals,
    "spectral_norm": spectra.spectral_norm,
    "nuclear_norm": spectra.nuclear_norm,
}
_RECTANGULAR = ("polar", "svdvals", "spectral_norm", "nuclear_norm")


def on_whole_arrays(xp: Arrays, op: Function, *arrays: Any) -> Any:
    """In float32 at least, and rounded once."""
    working, dtype = xp.working(*arrays)
    with xp.precisely():
        result = op(xp, *working)
    return (
        tuple(xp.cast(x, dtype) for x in result)
        if isinstance(result, tuple)
        else xp.cast(result, dtype)
    )


def has_plain_sizes(*arrays: Any) -> bool:
    """None of them is being traced."""
    shapes = [array.shape for array in arrays]
    return all(isinstance(x, tuple) and all(isinstance(n, int) for n in x) for x in shapes)


def _last_sizes(array: Any, count: int) -> tuple[int, ...] | None:
    """None if it has too few axes, or if their sizes are being traced."""
    shape = getattr(array, "shape", None)
    if not isinstance(shape, tuple) or len(shape) < count:
        return None
    sizes = shape[len(shape) - count :]
    return (
        tuple(map(operator.index, sizes)) if all(hasattr(x, "__index__") for x in sizes) else None
    )


def _of_any_size(xp: Arrays, name: str, unrolled: Function, compiled: Function) -> Function:
    whole = compiled(partial(on_whole_arrays, xp, _OF_MATRICES[name]))

    def is_unrolled(A: Any) -> bool:
        """The unrolled op also words the complaint about what is no matrix."""
        if (sizes := _last_sizes(A, 2)) is None or not min(sizes):
            return True
        if sizes[0] != sizes[1] and name not in _RECTANGULAR:
            raise ValueError(f"{name} takes square matrices, not shape {tuple(A.shape)}")
        return sizes[0] == sizes[1] <= OPS[name].most

    def of_one(A: Any) -> Any:
        return unrolled(A) if is_unrolled(A) else whole(A)

    def of_two(A: Any, b: Any) -> Any:
        if is_unrolled(A):
            return unrolled(A, b)
        if _last_sizes(b, 1) != _last_sizes(A, 1):
            raise ValueError(f"{name}: the last axis of b must have {A.shape[-1]} entries")
        return whole(A, b)

    op: Any = wraps(unrolled)(of_two if len(OPS[name].args) == 2 else of_one)
    # torch.compile takes functions that share their code for one, and compiles only a few of them.
    op.__code__ = op.__code__.replace(co_name=name)
    return op


def compositions(
    safe: Mapping[str, Function], xp: Arrays, module: str, compiled: Function = lambda op: op
) -> dict[str, Function]:
    """`compiled` makes one program of an op of many steps, in a framework that runs them slowly."""
    long_cumprod = compiled(partial(on_whole_arrays, xp, scans.cumprod))
    long_logcumsumexp = compiled(
        partial(on_whole_arrays, xp, lambda xp, v: scans.running(xp, safe["logaddexp"], v))
    )

    def of_each_beginning(v: Any) -> Any:
        ends = range(2, v.shape[-1] + 1)
        return xp.np.stack([v[..., 0], *(safe["logsumexp"](v[..., :end]) for end in ends)], -1)

    def is_short(v: Any) -> bool:
        return bool(1 < v.shape[-1] <= _SHORT)

    def cumprod(v: Any) -> Any:
        """The running product along the last axis."""
        if not isinstance(v.shape[-1], int):
            return safe["prod"](xp.np.where(xp.triangle(v), v[..., None, :], 1))
        return safe["cumprod"](v) if is_short(v) else long_cumprod(v)

    def logcumsumexp(v: Any) -> Any:
        """The running logsumexp along the last axis."""
        if not isinstance(v.shape[-1], int):
            sums = safe["logsumexp"](xp.np.where(xp.triangle(v), v[..., None, :], -math.inf))
            # The first has slope 1, even if masked.
            return xp.np.where(xp.triangle(v)[:1].reshape(-1), v, sums)
        return of_each_beginning(v) if is_short(v) else long_logcumsumexp(v)

    def of_each_pair(a: Any, b: Any) -> Any:
        return safe["distance"](a[..., :, None, :], b[..., None, :, :])

    def cdist(a: Any, b: Any) -> Any:
        """The distance from each row of a to each row of b. The gradient at equal points is 0."""
        if not has_plain_sizes(a, b):
            return of_each_pair(a, b)
        rows = max(MOST_DIFFERENCES // max(math.prod(b.shape), math.prod(a.shape[:-2]), 1), 1)
        return of_each_pair(a, b) if a.shape[-2] <= rows else xp.by_blocks(of_each_pair, a, rows, b)

    found: list[Function] = [cumprod, logcumsumexp, cdist]
    for function in found:
        function.__module__, function.__qualname__ = module, function.__name__
    of_matrices = {name: _of_any_size(xp, name, safe[name], compiled) for name in _OF_MATRICES}
    return of_matrices | {function.__name__: function for function in found}
