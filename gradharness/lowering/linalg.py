"""Linear algebra in closed form, on one small matrix of nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr import matrices
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.matrices import adjugate
from gradharness.lowering import arrays, entries
from gradharness.lowering.arrays import constants, matmul, norm_of, sum_of
from gradharness.lowering.elementwise import each, sqrt
from gradharness.lowering.limits import too_large


def batched(function: Callable[..., Any], *stacks: Array) -> list[Array]:
    """Each result of a function of matrices, over their leading axes."""
    batch = np.broadcast_shapes(*(a.shape[:-2] for a in stacks))
    whole = [np.broadcast_to(a, (*batch, *a.shape[-2:])) for a in stacks]
    found = [function(*(a[index] for a in whole)) for index in np.ndindex(batch)]
    parts = zip(*(one if isinstance(one, tuple) else (one,) for one in found), strict=True)
    return [np.array(part, object).reshape((*batch, *np.shape(part[0]))) for part in parts]


def identity(size: int) -> Array:
    return constants(np.eye(size))


def triangle(a: Array, lower: bool, unit: bool = False) -> Array:
    rows, columns = np.indices(a.shape[-2:])
    kept = np.where(rows >= columns if lower else rows <= columns, a, np.array(g.ZERO))
    return np.where((rows == columns) & unit, np.array(g.ONE), kept)


def symmetric(a: Array, lower: bool) -> Array:
    """As frameworks read a symmetric matrix: one triangle's value, and both triangles' gradient."""
    rows, columns = np.indices(a.shape[-2:])
    mirrored = a.swapaxes(-1, -2)
    read = np.where(rows >= columns if lower else rows <= columns, a, mirrored)
    return np.where(a == mirrored, a, each(g.detach, read, (a + mirrored) / 2))


def determinant(a: Array) -> Node:
    if len(a) > matrices.MAX_DETERMINANT:
        raise too_large("the number of rows in a determinant or a solve", matrices.MAX_DETERMINANT)
    return matrices.determinant(a)


def solve(require: Callable[[Node], None], a: Array, b: Array) -> Array:
    require(entries.truth(volume := determinant(a)))
    return matmul(adjugate(a), b) / volume


def cholesky(require: Callable[[Node], None], a: Array) -> Array:
    lower = constants(np.zeros(a.shape))
    for i, j in zip(*np.tril_indices(len(a)), strict=True):
        rest = a[i, j] - sum_of(lower[i, :j] * lower[j, :j])
        if i == j:
            require(entries.compare(">", rest, 0))
        lower[i, j] = sqrt(rest) if i == j else rest / lower[j, j]
    return lower


def lu(a: Array) -> tuple[Array, Array, Array]:
    """With partial pivoting: both factors in one matrix, each step's pivot, and the permutation."""
    rows = np.column_stack([a, constants(np.arange(len(a)))])
    pivots = []
    for k in range(min(a.shape)):
        pivots.append(k + arrays.REDUCERS["argmax"](list(each("abs", rows[k:, k]))))
        own = rows[k].copy()
        for i in range(k + 1, len(a)):
            chosen = entries.compare("==", pivots[-1], i)
            rows[k], rows[i] = (
                each("where", chosen, rows[i], rows[k]),
                each("where", chosen, own, rows[i]),
            )
        rows[k + 1 :, k] = rows[k + 1 :, k] / rows[k, k]
        rows[k + 1 :, k + 1 : -1] -= rows[k + 1 :, k, None] * rows[k, k + 1 : -1]
    return rows[:, :-1], np.array(pivots, object), rows[:, -1]


def qr(sign: Callable[[], int], a: Array) -> tuple[Array, Array]:
    """The reduced factors, by Gram and Schmidt."""
    columns: list[Array] = []
    for column in a.T[: len(a)]:
        rest = column - sum(sum_of(q * column) * q for q in columns)
        columns.append(rest / norm_of(list(rest)) * sign())
    q = np.stack(columns, 1)
    return q, triangle(matmul(q.T, a), lower=False)


def eigenvalues(a: Array) -> Array:
    """Of a symmetric matrix, ascending."""
    _refuse_large_spectrum(a)
    return matrices.eigenvalues(a)


def exponential(a: Array) -> Array:
    _refuse_large_spectrum(a)
    return matrices.exponential(a)


def _refuse_large_spectrum(a: Array) -> None:
    if len(a) > matrices.MAX_SPECTRUM:
        raise too_large("the number of eigenvalues or singular values", matrices.MAX_SPECTRUM)


def eigh(sign: Callable[[], int], a: Array) -> tuple[Array, Array]:
    """The adjugate of `a - λ` has the eigenvector in every column."""
    values, columns = eigenvalues(a), []
    # Some fixed mixture of the columns vanishes only at an edge, where limits decide.
    mixture = constants([[1], [0.6180339887], [0.3819660113 * 0.7]][: len(a)])
    for value in values:
        vector = matmul(adjugate(a - identity(len(a)) * value), mixture)[:, 0]
        columns.append(vector / norm_of(list(vector)) * sign())
    return values, np.stack(columns, 1)


def svd(sign: Callable[[], int], a: Array) -> tuple[Array, Array, Array]:
    """The reduced factors U, S and Vᵀ."""
    if a.shape[0] < a.shape[1]:
        v, values, ut = svd(sign, a.T)
        return ut.T, values, v.T
    squares, v = eigh(sign, matmul(a.T, a))
    values, v = each(sqrt, squares[::-1]), v[:, ::-1]
    return matmul(a, v) / values, values, v.T


def solve_batches(require: Callable[[Node], None], a: Array, b: Array, left: bool = True) -> Array:
    """For x in `a @ x = b`, or else in `x @ a = b`."""
    if not left:
        return solve_batches(require, a.swapaxes(-1, -2), b.swapaxes(-1, -2)).swapaxes(-1, -2)
    return batched(partial(solve, require), a, b)[0]
