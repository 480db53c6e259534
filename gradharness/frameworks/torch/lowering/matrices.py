"""Products, solves and factorisations."""

from functools import partial
from typing import Any

import numpy as np

from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.lowering import linalg
from gradharness.lowering.arrays import constants, matmul, norm_of, reduce
from gradharness.lowering.elementwise import each
from gradharness.lowering.limits import refuse_many_operations, unknown_op
from gradharness.lowering.linalg import batched, solve_batches, triangle


def _transposed(a: Array, wanted: bool = True) -> Array:
    return a.swapaxes(-1, -2) if wanted else a


def _succeeded(*outputs: Array | None) -> list[Array | None]:
    """With the status that the `_ex` ops add."""
    return [*outputs, constants(0)]


def _solve(call: LoweredCall, A: Array, B: Array, left: bool) -> list[Array | None]:
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    solution = solve_batches(call.path.require, A, B[..., None] if is_vector else B, left)
    return _succeeded(solution, None, None)


def _inverse(call: LoweredCall, A: Array) -> list[Array | None]:
    return _succeeded(solve_batches(call.path.require, A, linalg.identity(A.shape[-1])))


def _solve_triangular(
    call: LoweredCall, self: Array, B: Array, upper: bool, left: bool, unitriangular: bool
) -> Array:
    return solve_batches(call.path.require, triangle(self, not upper, unitriangular), B, left)


def _triangular_solve(
    call: LoweredCall, self: Array, A: Array, upper: bool, transpose: bool, unitriangular: bool
) -> list[Array]:
    matrix = _transposed(triangle(A, not upper, unitriangular), transpose)
    return [solve_batches(call.path.require, matrix, self), A]


def _cholesky(call: LoweredCall, self: Array, upper: bool) -> list[Array | None]:
    (lower,) = batched(
        partial(linalg.cholesky, call.path.require), linalg.symmetric(self, not upper)
    )
    return _succeeded(_transposed(lower, upper))


def _cholesky_solve(call: LoweredCall, self: Array, input2: Array, upper: bool) -> Array:
    lower = _transposed(triangle(input2, not upper), upper)
    halfway = solve_batches(call.path.require, lower, self)
    return solve_batches(call.path.require, _transposed(lower), halfway)


def _slogdet(A: Array) -> list[Array]:
    (volume,) = batched(linalg.determinant, A)
    return [each("sign", volume), each("log", each("abs", volume))]


def _eigh(call: LoweredCall, A: Array, UPLO: str, compute_v: bool) -> list[Array]:
    factorise = partial(linalg.eigh, call.path.sign) if compute_v else linalg.eigenvalues
    return batched(factorise, linalg.symmetric(A, UPLO == "L"))


def _svd(call: LoweredCall, A: Array, full_matrices: bool) -> list[Array | None]:
    u, values, vt = batched(partial(linalg.svd, call.path.sign), A)
    rows, columns = A.shape[-2:] if full_matrices else (0, 0)
    return [None if rows > columns else u, values, None if columns > rows else vt]


def _qr(call: LoweredCall, A: Array, mode: str) -> list[Array]:
    if mode == "r" or (mode == "complete" and A.shape[-2] > A.shape[-1]):
        raise unknown_op("qr", f"its mode is {mode!r}")
    return batched(partial(linalg.qr, call.path.sign), A)


def _lu_factor(A: Array) -> list[Array]:
    """The status is the place of the first pivot that is zero, counted from 1."""
    factors, pivots, _ = batched(linalg.lu, A)
    status = constants(0)
    for k in reversed(range(min(A.shape[-2:]))):
        status = each("where", each("eq", factors[..., k, k], 0), k + 1, status)
    return [factors, pivots + 1, status]


def _lu(A: Array) -> list[Array]:
    factors, _, order = batched(linalg.lu, A)
    rank, rows = min(A.shape[-2:]), constants(np.arange(A.shape[-2]))
    lower, upper = triangle(factors, lower=True, unit=True), triangle(factors, lower=False)
    return [each("eq", rows[:, None], order[..., None, :]), lower[..., :rank], upper[..., :rank, :]]


def _distances(x1: Array, x2: Array, p: float) -> Array:
    refuse_many_operations(x1.size * x2.shape[-2])
    return reduce(partial(norm_of, order=p), x1[..., :, None, :] - x2[..., None, :, :], -1)


def _trilinear(call: LoweredCall, i1: Array, i2: Array, i3: Array, sumdim: list[int]) -> Array:
    a, b, c = (np.expand_dims(x, call.named[f"expand{k}"]) for k, x in enumerate((i1, i2, i3), 1))
    refuse_many_operations(np.broadcast(a, b, c).size)
    return reduce("sum", a * b * c, sumdim)


RULES: dict[str, Any] = {
    **dict.fromkeys(("mm", "bmm"), lambda self, mat2: matmul(self, mat2)),
    "mv": lambda self, vec: matmul(self, vec[:, None]),
    "dot": lambda self, tensor: reduce("sum", self * tensor),
    "vdot": lambda self, other: reduce("sum", self * other),
    "_trilinear": _trilinear,
    "_cdist_forward": _distances,
    "_pdist_forward": lambda self, p: _distances(self, self, p)[np.triu_indices(len(self), 1)],
    "_linalg_det": lambda A: batched(linalg.determinant, A),
    "_linalg_slogdet": _slogdet,
    "_linalg_solve_ex": _solve,
    "linalg_inv_ex": _inverse,
    "linalg_solve_triangular": _solve_triangular,
    "triangular_solve": _triangular_solve,
    **dict.fromkeys(("linalg_cholesky_ex", "cholesky"), _cholesky),
    "cholesky_solve": _cholesky_solve,
    "cholesky_inverse": lambda call, self, upper: _cholesky_solve(
        call, linalg.identity(self.shape[-1]), self, upper
    ),
    "_linalg_eigh": _eigh,
    "_linalg_svd": _svd,
    "linalg_matrix_exp": lambda self: batched(linalg.exponential, self),
    "linalg_qr": _qr,
    "linalg_lu_factor_ex": _lu_factor,
    "linalg_lu": _lu,
}
