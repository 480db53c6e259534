"""Functions of one small matrix of nodes, in closed form.

Each is written so that it is singular only where the function is. A formula through eigenvectors
would break down at every repeated eigenvalue, and leave the truth there to limits.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import ONE, ZERO, Node

Matrix = NDArray[np.object_]

MAX_DETERMINANT = 6  # rows; the formula doubles with each
MAX_SPECTRUM = 3
# The formulas on the two sides of a switch agree, so it lies where no sample is likely to.
_SWITCH = g.constant(Fraction(-1234, 12347))


def _total(nodes: Matrix | list[Node]) -> Node:
    return g.fold(g.add, list(np.ravel(np.array(nodes, object))) or [ZERO])


def _identity(size: int) -> Matrix:
    return np.where(np.eye(size, dtype=bool), np.array(ONE), np.array(ZERO))


def _product(a: Matrix, b: Matrix) -> Matrix:
    return np.array([[_total([*map(g.mul, row, column)]) for column in b.T] for row in a], object)


def _times(factor: Node, a: Matrix) -> Matrix:
    return np.array([[g.mul(factor, x) for x in row] for row in a], object)


def _trace(a: Matrix) -> Node:
    return _total(a.diagonal())


def _sqrt(x: Node) -> Node:
    return g.call("sqrt", x)


def _unless_zero(test: Node, at_zero: Node, otherwise: Node) -> Node:
    return g.select(g.compare("==", test, ZERO), at_zero, otherwise)


def _refuse_more(rows: int, a: Matrix) -> None:
    if len(a) > rows:
        raise UsageError(f"a matrix of shape {a.shape} is past the limit of {rows} rows")


def _minors(a: Matrix) -> Callable[[tuple[int, ...], tuple[int, ...]], Node]:
    """By cofactors, which divide by nothing and so hold at a singular matrix too."""
    _refuse_more(MAX_DETERMINANT, a)

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Node:
        terms = [
            g.mul(a[rows[0], column], minor(rows[1:], _without(columns, k)))
            for k, column in enumerate(columns)
        ]
        terms[1::2] = map(g.neg, terms[1::2])
        return g.fold(g.add, terms or [ONE])

    return minor


def _without(indices: tuple[int, ...], place: int) -> tuple[int, ...]:
    return indices[:place] + indices[place + 1 :]


def determinant(a: Matrix) -> Node:
    every = tuple(range(len(a)))
    return _minors(a)(every, every)


def adjugate(a: Matrix) -> Matrix:
    minor, every = _minors(a), tuple(range(len(a)))
    rows = [
        [(-1) ** (i + j) * minor(_without(every, j), _without(every, i)) for j in every]
        for i in every
    ]
    return np.array(rows, object)


def cholesky(a: Matrix) -> Matrix:
    lower = np.full(a.shape, ZERO, object)
    for i, j in zip(*np.tril_indices(len(a)), strict=True):
        rest = a[i, j] - _total(lower[i, :j] * lower[j, :j])
        lower[i, j] = _sqrt(rest) if i == j else rest / lower[j, j]
    return lower


class _Cubic:
    """The eigenvalues of a 3 × 3 matrix, as a third of the trace plus the roots of t³ - p t - q."""

    def __init__(self, a: Matrix) -> None:
        # Tripled, so that p and q are exact, and a tie is known to be one.
        self.trace = _trace(a)
        self.centred = a * 3 - _times(self.trace, _identity(3))
        self.p = _trace(_product(self.centred, self.centred)) / 2
        self.q = determinant(self.centred)
        self.discriminant = 4 * self.p**3 - 27 * self.q**2
        self._radius = _sqrt(self.p / 3)
        self._cosine = self.q / (2 * self._radius**3)
        self.top_stands_apart = g.compare(">", self._cosine, _SWITCH)

    def outer_root(self, side: int) -> Node:
        """The largest real root, or with -1 the smallest, for a positive p."""
        return side * 2 * self._radius * g.call("trisect", side * self._cosine)

    def lone_root(self) -> Node:
        """A real root that is not repeated, unless all three are."""
        outer = g.select(self.top_stands_apart, self.outer_root(1), self.outer_root(-1))
        radius = _sqrt(-self.p / 3)
        only = 2 * radius * g.call("sinh", g.call("asinh", self.q / (2 * radius**3)) / 3)
        is_positive = g.compare(">", self.p, ZERO)
        return _unless_zero(self.p, g.call("cbrt", self.q), g.select(is_positive, outer, only))

    def eigenvalue(self, root: Node) -> Node:
        return (self.trace + root) / 3

    def half_gap(self, root: Node) -> Node:
        """Between the other two roots."""
        return _sqrt(self.discriminant) / (2 * (3 * root**2 - self.p))


def eigenvalues(a: Matrix) -> Matrix:
    """Of a symmetric matrix, ascending."""
    _refuse_more(MAX_SPECTRUM, a)
    if len(a) == 1:
        return a[0]
    if len(a) == 2:
        gap = _sqrt((a[0, 0] - a[1, 1]) ** 2 + 4 * a[0, 1] ** 2)
        return np.array([(_trace(a) - gap) / 2, (_trace(a) + gap) / 2], object)
    cubic = _Cubic(a)
    top, bottom = cubic.outer_root(1), cubic.outer_root(-1)
    below = [-top / 2 - cubic.half_gap(top), -top / 2 + cubic.half_gap(top), top]
    above = [bottom, -bottom / 2 - cubic.half_gap(bottom), -bottom / 2 + cubic.half_gap(bottom)]
    roots = (g.select(cubic.top_stands_apart, *pair) for pair in zip(below, above, strict=True))
    return np.array([cubic.eigenvalue(_unless_zero(cubic.p, ZERO, x)) for x in roots], object)


def singular_values(a: Matrix) -> Matrix:
    """Descending. The product of the first few is a norm, so a zero among them is exact."""
    _refuse_more(MAX_SPECTRUM, a)
    stages = [a, adjugate(a)][: len(a) - 1]
    products = [_sqrt(eigenvalues(_product(x.T, x))[-1]) for x in stages]
    products.append(g.absolute(determinant(a)))
    later = zip([_total(x * x) for x in stages], products, products[1:], strict=False)
    return np.array([products[0], *(_unless_zero(k, ZERO, y / x) for k, x, y in later)], object)


def _trace_of_root(c: Matrix, volume: Node) -> Node:
    """Of a semidefinite matrix, given the root of its determinant."""
    _refuse_more(MAX_SPECTRUM, c)
    if len(c) < 3:
        return _sqrt(_trace(c) + 2 * volume) if len(c) == 2 else volume
    cubic, first, second = _Cubic(c), _trace(c), _trace(adjugate(c))
    top, bottom = (cubic.eigenvalue(cubic.outer_root(side)) for side in (1, -1))
    # The other two are taken from the invariants, in which a zero stays exact.
    rest = (second - volume**2 / top) / top
    by_top = _sqrt(top) + _sqrt(rest + 2 * volume / _sqrt(top))
    pair = _sqrt(second - bottom * (first - bottom))
    by_bottom = volume / pair + _sqrt(first - bottom + 2 * pair)
    return _unless_zero(
        cubic.p, _sqrt(3 * first), g.select(cubic.top_stands_apart, by_top, by_bottom)
    )


def nuclear_norm(a: Matrix) -> Node:
    return _trace_of_root(_product(a.T, a), g.absolute(determinant(a)))


def square_root(c: Matrix) -> Matrix:
    """Of a definite matrix, by Cayley and Hamilton."""
    volume = _sqrt(determinant(c))
    first, identity = _trace_of_root(c, volume), _identity(len(c))
    if len(c) < 3:
        return (c + _times(volume if len(c) == 2 else ZERO, identity)) / np.array(first)
    second = (first**2 - _trace(c)) / 2
    terms = _times(first**2 - second, c) - _product(c, c) + _times(first * volume, identity)
    return terms / np.array(first * second - volume)


def polar_factor(a: Matrix) -> Matrix:
    """The nearest orthogonal matrix to a regular one."""
    volume, first, c = g.absolute(determinant(a)), nuclear_norm(a), _product(a.T, a)
    turned = _times(determinant(a) / volume, adjugate(a).T)
    if len(a) < 3:
        return (a + turned) / np.array(first) if len(a) == 2 else turned
    second = (first**2 - _trace(c)) / 2
    terms = _times(first**2 - second, a) - _product(a, c) + _times(first, turned)
    return terms / np.array(first * second - volume)


def _cosh_and_sinhc(square: Node) -> tuple[Node, Node]:
    """cosh(t) and sinh(t) / t, from t², which may be negative."""
    up, down = _sqrt(square), _sqrt(-square)
    is_real = g.compare(">", square, ZERO)
    cosh = g.select(is_real, g.call("cosh", up), g.call("cos", down))
    sinhc = g.select(is_real, g.call("sinh", up) / up, g.call("sin", down) / down)
    return cosh, _unless_zero(square, ONE, sinhc)


def exponential(a: Matrix) -> Matrix:
    """The polynomial in the matrix that matches exp at its eigenvalues."""
    _refuse_more(MAX_SPECTRUM, a)
    identity, mean = _identity(len(a)), _trace(a) / len(a)
    if len(a) < 3:
        centred = a - _times(mean, identity)
        cosh, sinhc = _cosh_and_sinhc(-determinant(centred))
        return _times(g.call("exp", mean), _times(cosh, identity) + _times(sinhc, centred))
    cubic = _Cubic(a)
    root = cubic.lone_root()
    steepness = 3 * root**2 - cubic.p
    # The other two eigenvalues lie at mean - root / 6, plus or minus the root of `square`.
    square = cubic.discriminant / (36 * steepness**2)
    cosh, sinhc = _cosh_and_sinhc(square)
    shifted = (cubic.centred + _times(root / 2, identity)) / 3
    rest = 9 * (g.call("exp", root / 2) - cosh - sinhc * root / 2) / steepness
    whole = _times(cosh - rest * square, identity) + _times(sinhc, shifted)
    whole = _times(g.call("exp", mean - root / 6), whole + _times(rest, _product(shifted, shifted)))
    centred = cubic.centred / 3
    nilpotent = _times(g.call("exp", mean), identity + centred + _product(centred, centred) / 2)
    pairs = zip(nilpotent.ravel().tolist(), whole.ravel().tolist(), strict=True)
    entries = [_unless_zero(cubic.p**2 + cubic.q**2, *pair) for pair in pairs]
    return np.array(entries, object).reshape(3, 3)
