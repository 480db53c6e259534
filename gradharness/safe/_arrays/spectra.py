"""Eigenvalues, singular values, and the matrix functions that stay smooth where those repeat."""

from dataclasses import dataclass
from functools import partial

from gradharness.safe._arrays.determinants import slogdet
from gradharness.safe._arrays.interface import Array, Arrays
from gradharness.safe._arrays.scaling import (
    NO_EXPONENT,
    exponent_of,
    finite,
    finite_matrices,
    greatest,
    ldexp,
    nan_unless,
)

_ROUNDINGS = 8  # within which two values count as one
_MODERATE_EXPONENT = 60
_GRADE = 12  # bits, by which rows must differ in size for their order to matter


@dataclass
class _Factored:
    """A matrix is u diag(values) vᵀ times 2**exponent. A wide one is held transposed."""

    xp: Arrays
    u: Array
    values: Array  # as a row
    v: Array
    exponent: Array
    change: Array  # of the matrix: 0, with its gradient
    poison: Array

    def reciprocal(self, x: Array) -> Array:
        """Where two values meet or vanish no derivative exists, and what stands for it is 0."""
        np = self.xp.np
        top = np.amax(abs(self.values), axis=-1, keepdims=True)
        is_apart = abs(x) > _ROUNDINGS * np.finfo(x.dtype).eps * top
        return np.where(is_apart, 1 / np.where(is_apart, x, 1), 0)

    def over(self, x: Array) -> Array:
        """The reciprocal of a gap or a sum of values, as they are without the scaling."""
        return finite(self.xp, ldexp(self.xp, self.reciprocal(x), -self.exponent))

    def unscaled(self) -> Array:
        return (ldexp(self.xp, self.values, self.exponent) + self.poison)[..., 0, :]

    def turned(self, change: Array) -> tuple[Array, Array | None]:
        """uᵀ change v, and for a tall matrix the part of change v that lies outside u's columns."""
        moved = change @ self.v
        inside = self.u.mT @ moved
        return inside, None if moved.shape[-2] == moved.shape[-1] else moved - self.u @ inside


def _scaled(xp: Arrays, a: Array) -> tuple[Array, Array, Array, Array]:
    """By an even power of two, and only if need be: the framework's own choice at a kink stays."""
    a, poison = finite_matrices(xp, a)
    fixed = xp.detach(a)
    exponent = greatest(xp, exponent_of(xp, fixed), (-2, -1)) // 2 * 2
    exponent = xp.np.where(abs(exponent) > _MODERATE_EXPONENT, exponent, 0)
    return ldexp(xp, fixed, -exponent), exponent, a - fixed, poison


def _eigh(xp: Arrays, symmetric: Array) -> _Factored:
    scaled, *rest = _scaled(xp, symmetric)
    values, vectors = xp.np.linalg.eigh(scaled)
    return _Factored(xp, vectors, values[..., None, :], vectors, *rest)


def _largest_first(xp: Arrays, a: Array) -> Array:
    """The order of rows in which small singular values keep their digits. Most rows stay put."""
    exponents = exponent_of(xp, a)
    below = greatest(xp, exponents, (-2, -1)) - xp.np.amax(exponents, axis=-1, keepdims=True)
    grades = xp.np.where(below > -NO_EXPONENT // 2, 0, below // _GRADE)
    return xp.np.argsort(grades[..., 0], stable=True)


def _oriented(xp: Arrays, u: Array, values: Array, vh: Array, a: Array) -> Array:
    """A least value that underflows loses its vector's sign, which the determinant keeps."""
    np = xp.np
    is_mirrored = slogdet(xp, a)[0] * np.linalg.slogdet(u @ vh)[0] < 0
    is_lost = (is_mirrored & (values[..., -1] == 0))[..., None, None]
    return np.where(is_lost & (xp.eye(u)[-1] == 1), -u, u)


def _svd(xp: Arrays, a: Array) -> _Factored:
    scaled, exponent, change, poison = _scaled(xp, a)
    rows, columns = (_largest_first(xp, x) for x in (scaled, scaled.mT))
    graded = xp.rows_of(xp.rows_of(scaled, rows).mT, columns).mT
    u, values, vh = xp.np.linalg.svd(graded, full_matrices=False)
    u, vh = xp.rows_of(u, xp.np.argsort(rows)), xp.rows_of(vh.mT, xp.np.argsort(columns)).mT
    if a.shape[-2] == a.shape[-1]:
        u = _oriented(xp, u, values, vh, xp.detach(a))
    if a.shape[-2] < a.shape[-1]:
        return _Factored(xp, vh.mT, values[..., None, :], u, exponent, change.mT, poison)
    return _Factored(xp, u, values[..., None, :], vh.mT, exponent, change, poison)


def eigvalsh(xp: Arrays, symmetric: Array) -> Array:
    parts = _eigh(xp, symmetric)
    turned, _ = parts.turned(parts.change)
    bending = turned * parts.over(parts.values.mT - parts.values) * turned
    return parts.unscaled() + turned.diagonal(0, -2, -1) + bending.sum(-1)


def _bending_by_turns(parts: _Factored, turned: Array, outside: Array | None) -> Array:
    """The part of each singular value's second order that does not cancel in their sum."""
    skew = (turned - turned.mT) / 2
    bending = (skew * parts.over(parts.values.mT + parts.values) * skew).sum(-1)
    if outside is None:
        return bending
    return bending + (outside * parts.over(2 * parts.values) * outside).sum(-2)


def svdvals(xp: Arrays, a: Array) -> Array:
    parts = _svd(xp, a)
    turned, outside = parts.turned(parts.change)
    even = (turned + turned.mT) / 2
    bending = (even * parts.over(parts.values.mT - parts.values) * even).sum(-1)
    moving = turned.diagonal(0, -2, -1) + bending + _bending_by_turns(parts, turned, outside)
    return parts.unscaled() + moving


def spectral_norm(xp: Arrays, a: Array) -> Array:
    """Values that tie share the gradient, as they do in both frameworks."""
    return xp.np.amax(svdvals(xp, a), -1)


def nuclear_norm(xp: Arrays, a: Array) -> Array:
    parts = _svd(xp, a)
    moving = (parts.u @ parts.v.mT * parts.change).sum((-2, -1))
    held = parts.u, parts.values, parts.v, parts.exponent
    bending = xp.curvature(partial(_curvature_of_nuclear_norm, xp), parts.change, *held)
    return parts.unscaled().sum(-1) + moving + bending


def _curvature_of_nuclear_norm(xp: Arrays, change: Array, *held: Array) -> Array:
    u, values, v, exponent = held
    parts = _Factored(xp, u, values, v, exponent, change, None)
    return _bending_by_turns(parts, *parts.turned(change)).sum(-1)


def polar(xp: Arrays, a: Array) -> Array:
    """Q = (u (1 + x) + y) vᵀ, to second order: its columns stay orthonormal, and QᵀA symmetric."""
    parts = _svd(xp, a)
    values, by_sums = parts.values, parts.reciprocal(parts.values.mT + parts.values)
    turned, outside = parts.turned(ldexp(xp, parts.change, -parts.exponent))
    x = (turned - turned.mT) * by_sums
    squares, mixed, beyond = x.mT @ x, x.mT @ turned, 0
    if outside is not None:
        y = outside * parts.reciprocal(values)
        squares, mixed = squares + y.mT @ y, mixed + y.mT @ outside
        beyond = y - y @ (turned + x.mT * values) * parts.reciprocal(values)
    mixed = mixed - squares * values / 2
    x = x - squares / 2 + (mixed - mixed.mT) * by_sums
    q = (parts.u + parts.u @ x + beyond) @ parts.v.mT + parts.poison
    return q.mT if a.shape[-2] < a.shape[-1] else q


def sqrtm(xp: Arrays, symmetric: Array) -> Array:
    """An eigenvalue that only rounding has made negative counts as 0."""
    np, parts = xp.np, _eigh(xp, symmetric)
    is_positive = parts.values > 0
    is_in_domain = (is_positive | (parts.reciprocal(parts.values) == 0)).all(-1)[..., None]
    roots, half = np.sqrt(np.where(is_positive, parts.values, 0)), parts.exponent // 2
    sums = roots.mT + roots
    by_sums = ldexp(xp, np.where(sums > 0, 1 / np.where(sums > 0, sums, 1), 0), -half)
    # In the basis of eigenvectors, a change solves R X + X R + X X = dA entry by entry.
    first = parts.turned(parts.change)[0] * by_sums
    own = xp.eye(symmetric) * ldexp(xp, roots, half) + first - first @ first * by_sums
    return parts.v @ own @ parts.v.mT + (parts.poison + nan_unless(xp, is_in_domain, roots))
