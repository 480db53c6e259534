"""Determinants, inverses, solves and Cholesky's factor, of equilibrated matrices."""

import math
from collections.abc import Callable
from functools import partial

from gradharness.safe._arrays.interface import Array, Arrays
from gradharness.safe._arrays.scaling import (
    exponent_of,
    finite,
    finite_matrices,
    greatest,
    ldexp,
    nan_unless,
    times,
    wide_product,
)


def _equilibrated(xp: Arrays, a: Array) -> tuple[Array, Array, Array]:
    """With an entry near 1 in each row and column, and none larger; and the exponents of those."""
    exponents = exponent_of(xp, a)
    rows = greatest(xp, exponents, -1)
    columns = greatest(xp, exponents - rows, -2)
    return ldexp(xp, a, -rows - columns), rows, columns


def _total(xp: Arrays, rows: Array, columns: Array) -> Array:
    return xp.cast(rows.sum((-2, -1)) + columns.sum((-2, -1)), rows.dtype)


def has_sound_pivots(xp: Arrays, pivots: Array) -> Array:
    """Whether the inverse gives the cofactors, and the Hessian too."""
    sizes = abs(pivots)
    return (
        xp.np.amin(sizes, -1) > xp.np.finfo(pivots.dtype).eps ** 0.5 * xp.np.amax(sizes, -1)
    ).all()


def det(xp: Arrays, a: Array) -> Array:
    a, poison = finite_matrices(xp, a)
    fixed = xp.detach(a)
    scaled, rows, columns = _equilibrated(xp, fixed)
    pivots, sign, inverse = xp.lu(scaled)
    size, exponent = wide_product(xp, pivots)

    def by_the_inverse() -> tuple[Array, Array]:
        return (sign * size)[..., None, None] * inverse().mT, exponent + 0

    def by_singular_values() -> tuple[Array, Array]:
        u, reciprocals, v, size, exponent = _singular_factors(xp, scaled)
        return (size[..., None] * reciprocals)[..., None, :] * u @ v.mT * _may_be_nonzero(
            xp, scaled
        ), exponent

    cofactors, own = xp.branch(has_sound_pivots(xp, pivots), by_the_inverse, by_singular_values)
    total, change = _total(xp, rows, columns), a - fixed
    slopes = ldexp(xp, cofactors, (own + total)[..., None, None] - rows - columns)
    value = ldexp(xp, sign * size, exponent + total) + poison[..., 0, 0]
    moving = times(xp, slopes, change).sum((-2, -1))
    return value + moving + xp.curvature(partial(_curvature_of_det, xp), change, fixed)


def _singular_factors(xp: Arrays, a: Array) -> tuple[Array, ...]:
    """U, 1 / S, V and the determinant, of a regular matrix that is far within its rounding."""
    u, values, vh = xp.np.linalg.svd(a, full_matrices=False)
    values = xp.np.clip(values, xp.np.finfo(a.dtype).eps ** 2, None)
    size, exponent = wide_product(xp, values)
    return u, 1 / values, vh.mT, xp.np.linalg.slogdet(u @ vh)[0] * size, exponent


def _may_be_nonzero(xp: Arrays, a: Array) -> Array:
    """A cofactor is exactly 0 if a row or a column of zeros is left in its minor."""
    rows, columns = (xp.np.where((a == 0).all(axis), 1, 0) for axis in (-1, -2))
    others = [x.sum(-1)[..., None] - x for x in (rows, columns)]
    return (others[0][..., :, None] == 0) & (others[1][..., None, :] == 0)


def _curvature_of_det(xp: Arrays, change: Array, a: Array) -> Array:
    scaled, rows, columns = _equilibrated(xp, a)
    u, reciprocals, v, size, exponent = _singular_factors(xp, scaled)
    turned = u.mT @ ldexp(xp, change, -rows - columns) @ v
    pairs = (size[..., None] * reciprocals)[..., :, None] * reciprocals[..., None, :] / 2
    shift = (exponent + _total(xp, rows, columns))[..., None, None]
    weights = finite(xp, ldexp(xp, pairs * (1 - xp.eye(a)), shift))
    own = turned.diagonal(0, -2, -1)
    return (weights * own[..., :, None] * own[..., None, :] - weights * turned * turned.mT).sum(
        (-2, -1)
    )


def _regular(xp: Arrays, a: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Equilibrated, with the identity if it is singular; whether it is regular; and NaN or 0."""
    a, poison = finite_matrices(xp, a)
    scaled, rows, columns = _equilibrated(xp, a)
    pivots = xp.lu(xp.detach(scaled))[0]
    is_regular = (xp.np.amin(abs(pivots), -1) > 0)[..., None, None]
    return xp.np.where(is_regular, scaled, xp.eye(a)), rows, columns, is_regular, poison


def slogdet(xp: Arrays, a: Array) -> tuple[Array, Array]:
    scaled, rows, columns, is_regular, poison = _regular(xp, a)
    sign, logarithm = xp.np.linalg.slogdet(scaled)
    logarithm = logarithm + xp.cast(_total(xp, rows, columns), a.dtype) * math.log(2)
    is_regular, poison = is_regular[..., 0, 0], poison[..., 0, 0]
    return xp.np.where(is_regular, sign, 0) + poison, xp.np.where(
        is_regular, logarithm, -math.inf
    ) + poison


def inv(xp: Arrays, a: Array) -> Array:
    scaled, rows, columns, is_regular, poison = _regular(xp, a)
    inverse = xp.solve(scaled, xp.np.broadcast_to(xp.eye(a), a.shape))
    return ldexp(xp, inverse, -rows.mT - columns.mT) + (poison + nan_unless(xp, is_regular, a))


def solve(xp: Arrays, a: Array, b: Array) -> Array:
    """For a matrix of right sides."""
    scaled, rows, columns, is_regular, poison = _regular(xp, a)
    sides = greatest(xp, exponent_of(xp, b) - rows, -2)
    solution = xp.solve(scaled, ldexp(xp, b, -rows - sides))
    return ldexp(xp, solution, sides - columns.mT) + (poison + nan_unless(xp, is_regular, a))


def cholesky(xp: Arrays, a: Array, factor: Callable[[Array], Array] | None = None) -> Array:
    """Of the lower triangle. `factor` is the framework's op, for its own choice of a gradient."""
    np, diagonal = xp.np, a.diagonal(0, -2, -1)
    halves = np.where(diagonal > 0, exponent_of(xp, diagonal) // 2, 0)[..., None]
    scaled = ldexp(xp, a, -halves - halves.mT)
    is_definite = xp.cholesky(xp.detach(scaled))[1][..., None, None]
    regular = np.where(is_definite, scaled, xp.eye(a))
    lower = factor(regular) if factor else xp.cholesky(regular)[0]
    return np.tril(ldexp(xp, lower, halves) + nan_unless(xp, is_definite, a))


def symmetric_part(a: Array) -> Array:
    """Large entries are halved first, and small ones last, so none overflows or underflows."""
    first = 1 - 0.5 * ((abs(a) > 1) | (abs(a.mT) > 1))
    return (a * first + a.mT * first) * (0.5 / first)
