"""Eigenvalues, singular values, and the matrix functions that stay smooth where those repeat."""

import math
from functools import cache, partial
from itertools import pairwise

import numpy as np

from gradharness.safe._formulas.geometry_vectors import ldexp
from gradharness.safe._formulas.matrices import (
    Matrix,
    each,
    eigenpairs,
    identity,
    largest,
    near_one,
    symmetric_part,
    times,
)
from gradharness.safe._formulas.minors import Minors, Rows
from gradharness.safe._formulas.wide import Wide, greatest_exponent
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import SQUARE, op


def _reciprocal_or_zero(x: SafeNode) -> SafeNode:
    """Where two values meet no Hessian exists, and what stands for it must be finite."""
    return xp.where(abs(x) < x.precision.eps**2, 0, 1 / x)


def _perturbed(
    a: Matrix,
    value: SafeNode,
    index: int,
    spectrum: Matrix,
    u: Matrix,
    v: Matrix,
    exponent: SafeNode,
) -> SafeNode:
    """A value of `spectrum` times 2**exponent, with its first two derivatives by `a`.

    For eigenvalues, `v` is `u` itself.
    """
    others = [k for k in range(len(a)) if k != index]
    couplings = [(np.outer(u[:, index], v[:, k]), np.outer(u[:, k], v[:, index])) for k in others]
    terms = [
        (x + y, spectrum[index] - spectrum[k]) for (x, y), k in zip(couplings, others, strict=True)
    ]
    if u is not v:
        terms += [
            (x - y, spectrum[index] + spectrum[k])
            for (x, y), k in zip(couplings, others, strict=True)
        ]
    limit = a[0, 0].precision.largest_result

    def curvature(first: tuple[int, ...], second: tuple[int, ...]) -> SafeNode:
        parts = (m[first] * m[second] * _reciprocal_or_zero(2 * gap) for m, gap in terms)
        return xp.detach(xp.clamp(ldexp(sum(parts, 0 * spectrum[0]), -exponent), -limit, limit))

    def slope(place: tuple[int, ...]) -> SafeNode:
        further = ((a[other], partial(curvature, place, other)) for other in np.ndindex(a.shape))
        return xp.with_slopes(u[place[0], index] * v[place[1], index], *further)

    return xp.with_slopes(value, *((a[place], slope(place)) for place in np.ndindex(a.shape)))


@op(A=SQUARE, most=3)
def eigvalsh(A: Rows) -> list[SafeNode]:
    """The eigenvalues of the symmetric part, ascending. Where they repeat, a subgradient."""
    a = np.array(A, object)
    # Far above 1, so that small entries beside a huge one stay clear of the subnormals.
    exponent, lift = near_one(a)[1], 64
    values, vectors = eigenpairs(symmetric_part(each(lambda x: ldexp(x, lift - exponent), a)))
    spectrum = values * 2.0**-lift
    return [
        _perturbed(a, ldexp(value, exponent - lift), k, spectrum, vectors, vectors, exponent)
        for k, value in enumerate(values)
    ]


@op(A=SQUARE, most=4)
def cholesky(A: Rows) -> Matrix:
    """The lower factor of the symmetric part. It is NaN unless that is positive definite."""
    whole = np.array(A, object)
    # Only what would lose digits or overflow is scaled, and by so little that slopes stay in range.
    size = largest(whole.flat)
    scale = xp.where(size < 2.0**-64, 2.0**26, xp.where(size > 2.0**64, 0.5, 1))
    a, lower = symmetric_part(times(scale * scale, whole)), identity(whole)
    for i, j in zip(*np.tril_indices(len(a)), strict=True):
        rest = a[i, j] - lower[i, :j] @ lower[j, :j] if j else a[i, j]
        lower[i, j] = xp.sqrt(rest) if i == j else rest / lower[j, j]
    return times(1 / scale, lower)


@op(A=SQUARE, most=3)
def sqrtm(A: Rows) -> Matrix:
    """The positive definite root of the symmetric part, smooth where eigenvalues repeat."""
    a = np.array(A, object)
    scaled, exponent = near_one(a)
    values, vectors = eigenpairs(symmetric_part(scaled))
    roots = each(xp.sqrt, values)
    rates = each(lambda x: 1 / x, np.add.outer(roots, roots))
    # A cotangent meets the scale last, so that one entry's overflow spoils no other.
    scale = xp.power_of_two(-exponent / 2)
    changes = each(lambda x: xp.with_slopes(0 * exponent, (x, scale)), a)
    # In the basis of eigenvectors, a change solves R X + X R + X X = dA entry by entry.
    first = vectors.T @ symmetric_part(changes) @ vectors * rates
    # Neither a tangent nor a cotangent could take the whole scale before it meets a 0.
    inner = xp.power_of_two(xp.floor(-exponent / 4))
    second = times(scale / inner, times(inner, first) @ first) * rates
    moving = vectors @ (first - second) @ vectors.T
    root = vectors * each(lambda x: ldexp(x, exponent / 2), roots) @ vectors.T
    return each(lambda x, change: xp.with_slopes(x, (change, 1)), root, moving)


def _length(a: Matrix) -> SafeNode:
    return xp.sqrt((a * a).sum())


def _cofactors(a: Matrix) -> Matrix:
    once, twice = [1, 2, 0], [2, 0, 1]
    return a[once][:, once] * a[twice][:, twice] - a[once][:, twice] * a[twice][:, once]


def _normalized(a: Matrix) -> Matrix:
    length = _length(a)
    return times(xp.where(length == 0, 0, 1 / length), a)


class _Polar:
    """A = Q H. For a matrix of lower rank, Q is a subgradient of the nuclear norm."""

    def __init__(self, rows: Rows) -> None:
        self.a, minors = np.array(rows, object), Minors(rows).wide
        scaled, self.exponent = near_one(self.a)
        self.scaled, self.determinant = each(xp.detach, scaled), minors.determinant
        wide = [minors.cofactor(*place) for place in np.ndindex(self.a.shape)]
        # A minor that cancels has a small mantissa.
        wide = [
            Wide(x.mantissa, x.exponent + y.exponent) for y in wide for x in [Wide.of(y.mantissa)]
        ]
        self.cofactor_exponent = greatest_exponent(wide)
        self.cofactors = np.array([x.over(self.cofactor_exponent) for x in wide], object).reshape(
            self.a.shape
        )
        self.sign = xp.detach(xp.where(self.determinant.mantissa < 0, -1, 1))
        self.q = each(xp.detach, self._orthogonal())

    def _orthogonal(self) -> Matrix:
        """Newton's iteration on X + X⁻ᵀ, with both terms of one length."""
        size, start = len(self.a), _normalized(self.scaled)
        x = start + times(self.sign, _normalized(self.cofactors))
        for _ in range(0 if size < 3 else int(xp.by_precision(self.sign, 5, 6))):
            x = _normalized(x) + times(self.sign, _normalized(_cofactors(x)))
        whole = _normalized(x) * math.sqrt(size)
        return each(xp.where, largest(self.cofactors.flat) == 0, start, whole)

    @property
    def nuclear_norm(self) -> SafeNode:
        """Of the scaled matrix."""
        return (self.q * self.scaled).sum()

    def factor(self) -> Matrix:
        """Q with its slopes. It turns by (tr(H) - H)⁻¹ times the skew part of Qᵀ dA."""
        a, size = self.a, len(self.a)
        # Near rank one the turns would overflow, so they are kept smaller by this exponent.
        lift = xp.maximum(2 * self.exponent - self.cofactor_exponent - 60, 0) * (size == 3)

        def slope(i: int, j: int, k: int, m: int) -> SafeNode:
            return xp.stepwise(ldexp(turns()[k, m][i, j], lift - self.exponent))

        def entry(i: int, j: int) -> SafeNode:
            slopes = zip(
                a.flat, (partial(slope, i, j, *at) for at in np.ndindex(a.shape)), strict=True
            )
            return xp.with_slopes(self.q[i, j], *slopes)

        q = np.array([[entry(i, j) for j in range(size)] for i in range(size)], object)
        turns = cache(partial(self._turns, q, lift))
        return q

    def _turns(self, q: Matrix, lift: SafeNode) -> dict[tuple[int, ...], Matrix]:
        scaled = near_one(self.a)[0]
        first = (q * scaled).sum()
        if len(q) < 3:
            spin = q @ np.array([[0.0, -1.0], [1.0, 0.0]])[: len(q), : len(q)]
            return {
                place: times(spin[place] * _reciprocal_or_zero(first), spin)
                for place in np.ndindex(q.shape)
            }
        # The invariants of H, with values from minors that have kept their digits.
        h = q.T @ scaled
        minors = Wide(self.sign * (self.cofactors * self.q).sum(), self.cofactor_exponent)
        volume = Wide(abs(self.determinant.mantissa), self.determinant.exponent)

        def invariant(
            wide: Wide, degree: int, moving: SafeNode, shift: SafeNode | float
        ) -> SafeNode:
            value = ldexp(wide.mantissa, wide.exponent - degree * self.exponent + shift)
            return xp.with_slopes(
                value, (moving, xp.power_of_two(xp.minimum(0 * lift + shift, 120)))
            )

        second = partial(invariant, minors, 2, _cofactors(h).trace())
        third = invariant(volume, 3, (_cofactors(h)[0] * h[0]).sum(), lift)
        divisor = first * second(lift) - third
        inverse = times(
            xp.where(divisor == 0, 0, 1 / divisor),
            scaled.T @ scaled + times(second(0), identity(q)),
        )
        axes = [np.cross(np.eye(3), axis) for axis in np.eye(3)]
        spins = [q @ axis for axis in axes]
        turned = [sum(times(inverse[r, s], spins[s]) for s in range(3)) for r in range(3)]
        return {p: sum(times(spins[r][p], turned[r]) for r in range(3)) for p in np.ndindex(3, 3)}


@op(A=SQUARE, most=3)
def polar(A: Rows) -> Matrix:
    """The nearest orthogonal matrix, smooth where singular values repeat."""
    return _Polar(A).factor()


@op(A=SQUARE, most=3)
def nuclear_norm(A: Rows) -> SafeNode:
    """The sum of the singular values. At a singular matrix, a subgradient."""
    parts = _Polar(A)
    is_singular = parts.determinant.mantissa == 0
    slopes = zip(parts.a.flat, each(xp.flat_at, is_singular, parts.factor()).flat, strict=True)
    return xp.with_slopes(ldexp(parts.nuclear_norm, parts.exponent), *slopes)


@op(A=SQUARE, most=3)
def svdvals(A: Rows) -> list[SafeNode]:
    """The singular values, descending. Where they repeat or vanish, a subgradient."""
    parts, size = _Polar(A), len(A)
    v = eigenpairs(parts.scaled.T @ parts.scaled)[1][:, ::-1]
    tops = [Wide(_length(parts.scaled @ v[:, 0]), parts.exponent)]
    if size == 3:
        # Beside a large first one, the last direction is only clear as the first of the cofactors.
        within = parts.cofactors @ v[:, 1:]
        v[:, 1:] = v[:, 1:] @ eigenpairs(within.T @ within)[1]
        tops.append(Wide(_length(parts.cofactors @ v[:, 2]), parts.cofactor_exponent))
    tops = [*tops, Wide(abs(parts.determinant.mantissa), parts.determinant.exponent)][:size]
    wide = [tops[0], *(later / earlier for earlier, later in pairwise(tops))]
    values = [
        Wide(xp.where(top.mantissa == 0, 0, x.mantissa), x.exponent)
        for x, top in zip(wide, tops, strict=True)
    ]
    spectrum = [xp.detach(ldexp(x.mantissa, x.exponent - parts.exponent)) for x in values]
    u = parts.q @ v
    u[:, 0] = _normalized(parts.scaled @ v[:, 0])
    return [
        _perturbed(parts.a, x.number, k, spectrum, u, v, parts.exponent)
        for k, x in enumerate(values)
    ]


@op(A=SQUARE, most=3)
def spectral_norm(A: Rows) -> SafeNode:
    """The largest singular value. Where it repeats, a subgradient."""
    return svdvals(A)[0]
