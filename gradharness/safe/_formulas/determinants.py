"""Determinants, inverses and solves by cofactors, which are right at a singular matrix too."""

import math
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from gradharness.safe._formulas.geometry_vectors import frexp
from gradharness.safe._formulas.minors import Minors, Rows
from gradharness.safe._formulas.wide import MOST_FACTORS, Wide, is_moderate
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import SQUARE, N, op

Places = tuple[tuple[int, int], ...]


class _Entry(NamedTuple):
    wide: Wide
    plain: SafeNode
    is_moderate: SafeNode


class _Inverse:
    """Its entries, and sums of their products, with the slopes of d(A⁻¹) = -A⁻¹ dA A⁻¹.

    The column -1 stands for the solution with this right side.
    """

    def __init__(self, a: Rows, side: list[SafeNode] | None = None) -> None:
        self._a, self._side, self.minors = a, side or [], Minors(a)
        self._is_singular = self.minors.wide.determinant.mantissa == 0
        self.entry, self.product = cache(self._entry), cache(self._product)

    def _entry(self, i: int, j: int) -> _Entry:
        above = below = self.minors
        if j == -1:
            # Cramer's rule, whose minors lose nothing where b is nearly a column of A.
            rows = zip(self._a, self._side, strict=True)
            above = Minors([[*row[:i], x, *row[i + 1 :]] for row, x in rows])
            wide, plain = above.wide.determinant, above.plain.determinant
        else:
            wide, plain = above.wide.cofactor(j, i), above.plain.cofactor(j, i)
        divisor = below.plain.determinant
        quotient = plain / divisor
        # A whole determinant may underflow, even to 0, but no cofactor of moderate entries can.
        floor = divisor.precision.smallest_normal / divisor.precision.eps**2
        tests = [above.is_moderate, below.is_moderate, abs(divisor) > floor]
        tests.append(((plain == 0) & (j != -1)) | is_moderate(quotient))
        return _Entry(wide / below.wide.determinant, quotient, xp.all_of(tests))

    def _product(self, factors: Places) -> SafeNode:
        wide, plain, tests = zip(*(self.entry(*factor) for factor in factors), strict=True)
        value = xp.where(self._is_singular, math.nan, math.prod(wide[1:], start=wide[0]).number)
        if len(factors) <= MOST_FACTORS:
            value = xp.shortcut(xp.all_of(tests), math.prod(plain[1:], start=plain[0]), value)

        def by_entry(k: int, m: int) -> SafeNode:
            terms = [self._changed(factors, f, (i, k), (m, j)) for f, (i, j) in enumerate(factors)]
            return xp.stepwise(-sum(terms[1:], terms[0]))

        def by_side(f: int, i: int, k: int) -> SafeNode:
            return xp.stepwise(self._changed(factors, f, (i, k)))

        places = product(self.minors.every, repeat=2)
        slopes = [(self._a[k][m], partial(by_entry, k, m)) for k, m in places]
        for (f, (i, j)), (k, x) in product(enumerate(factors), enumerate(self._side)):
            if j == -1:
                slopes.append((x, partial(by_side, f, i, k)))
        return xp.with_slopes(value, *slopes)

    def _changed(self, factors: Places, place: int, *new: tuple[int, int]) -> SafeNode:
        return self.product(tuple(sorted((*factors[:place], *factors[place + 1 :], *new))))


@op(A=SQUARE, most=4)
def det(A: Rows) -> SafeNode:
    """The determinant. Its gradient is the matrix of cofactors, at a singular matrix too."""
    minors = Minors(A)
    return minors.number(minors.every, minors.every)


@op(A=SQUARE, most=4, gives="tuple")
def slogdet(A: Rows) -> list[SafeNode]:
    """The sign of the determinant, and the logarithm of its size: 0 and -inf if it is 0."""
    inverse = _Inverse(A)
    determinant = inverse.minors.wide.determinant
    size, shift = frexp(abs(determinant.mantissa))
    places = product(inverse.minors.every, repeat=2)
    slopes = [(A[i][j], xp.stepwise(inverse.product(((j, i),)))) for i, j in places]
    value = xp.log(size) + (determinant.exponent + shift) * math.log(2)
    return [xp.sign(determinant.mantissa), xp.with_slopes(value, *slopes)]


@op(A=SQUARE, most=4)
def inv(A: Rows) -> Rows:
    """The inverse. It is NaN for a singular matrix."""
    inverse = _Inverse(A)
    return [[inverse.product(((i, j),)) for j in range(len(A))] for i in range(len(A))]


@op(A=SQUARE, b=(N,), most=4)
def solve(A: Rows, b: list[SafeNode]) -> list[SafeNode]:
    """The x with A x = b. It is NaN for a singular matrix."""
    inverse = _Inverse(A, b)
    return [inverse.product(((i, -1),)) for i in range(len(b))]
