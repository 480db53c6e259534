"""Small matrices of nodes, as numpy arrays of objects."""

from collections.abc import Iterable
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from gradharness.safe._formulas.geometry_vectors import frexp, ldexp
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode, rounded

Matrix = Any


def each(function: Any, *arrays: Any) -> Matrix:
    """A lone node goes with every entry."""
    boxed = [
        np.array([x], object) if isinstance(x, SafeNode) else np.array(x, object) for x in arrays
    ]
    return np.frompyfunc(function, len(arrays), 1)(*boxed)


def times(factor: SafeNode, a: Matrix) -> Matrix:
    return each(lambda x: x * factor, a)


def largest(entries: Iterable[SafeNode]) -> SafeNode:
    return reduce(xp.maximum, map(abs, entries))


def near_one(a: Matrix) -> tuple[Matrix, SafeNode]:
    """Divided by an even power of two, so that its largest entry is near 1; and the exponent."""
    exponent = 2 * xp.floor(frexp(largest(a.flat))[1] / 2)
    return each(lambda x: ldexp(x, -exponent), a), exponent


def symmetric_part(a: Matrix) -> Matrix:
    return (a + a.T) * 0.5


def identity(like: Matrix) -> Matrix:
    return each(lambda x: rounded(x, like.flat[0].precision), np.eye(len(like)))


def eigenpairs(a: Matrix) -> tuple[Matrix, Matrix]:
    """Of a symmetric matrix near 1 in size, ascending, by Jacobi's rotations. No slopes."""
    a, vectors, size = a.copy(), identity(a), len(a)
    sweeps = 1 if size < 3 else int(xp.by_precision(a[0, 0], 4, 5))
    for _ in range(sweeps):
        for p, q in combinations(range(size), 2):
            gap, twice = a[q, q] - a[p, p], 2 * a[p, q]
            scale = xp.maximum(abs(gap), abs(twice))
            x, y = abs(gap) / scale, twice / scale
            tangent = xp.where(
                twice == 0, 0, xp.where(gap < 0, -y, y) / (x + xp.sqrt(x * x + y * y))
            )
            cosine = 1 / xp.sqrt(1 + tangent * tangent)
            sine = tangent * cosine
            ends = a[p, p] - tangent * a[p, q], a[q, q] + tangent * a[p, q]
            for m in (a, vectors):
                left, right = m[:, p].copy(), m[:, q].copy()
                m[:, p] = times(cosine, left) - times(sine, right)
                m[:, q] = times(sine, left) + times(cosine, right)
            a[p], a[q] = a[:, p], a[:, q]
            a[p, p], a[q, q] = ends
            a[p, q] = a[q, p] = rounded(0, gap.precision)
    pairs = np.vstack([a.diagonal(), vectors])
    for i, j in combinations(range(size), 2):
        swaps, first, second = pairs[0, i] > pairs[0, j], pairs[:, i].copy(), pairs[:, j].copy()
        pairs[:, i], pairs[:, j] = (
            each(xp.where, swaps, second, first),
            each(xp.where, swaps, first, second),
        )
    pairs = each(xp.detach, pairs)
    return pairs[0], pairs[1:]
