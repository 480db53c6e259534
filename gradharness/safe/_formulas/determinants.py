"""Determinants, inverses and solves by cofactors, which are right at a singular matrix too."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations, product

from gradharness.safe._formulas.geometry_vectors import frexp
from gradharness.safe._formulas.wide import Wide, difference_of_products, total
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode, rounded
from gradharness.safe._graph.registry import SQUARE, N, op

Matrix = list[list[SafeNode]]
Indices = tuple[int, ...]


def _without(indices: Indices, place: int) -> Indices:
    return indices[:place] + indices[place + 1 :]


class Minors:
    def __init__(self, a: Matrix) -> None:
        self._a, self._entries = a, [[Wide.of(x) for x in row] for row in a]
        self.every = tuple(range(len(a)))
        self.wide, self.number = cache(self._wide), cache(self._number)

    def _wide(self, rows: Indices, columns: Indices) -> Wide:
        if not rows:
            return Wide(*(rounded(x, self._a[0][0].precision) for x in (1, 0)))
        top = [self._entries[rows[0]][k] for k in columns]
        if len(rows) == 1:
            return top[0]
        if len(rows) == 2:
            left, right = (self._entries[rows[1]][k] for k in columns)
            return difference_of_products(top[0], right, top[1], left)
        if len(rows) == 4:  # Laplace's expansion, whose terms are small near a matrix of rank one
            return total([self._laplace_term(pair) for pair in combinations(range(4), 2)])
        terms = [x * self.wide(rows[1:], _without(columns, k)) for k, x in enumerate(top)]
        return total([-term if k % 2 else term for k, term in enumerate(terms)])

    def _laplace_term(self, pair: Indices) -> Wide:
        others = tuple(k for k in self.every if k not in pair)
        term = self.wide((0, 1), pair) * self.wide((2, 3), others)
        return term if sum(pair) % 2 else -term

    def _number(self, rows: Indices, columns: Indices) -> SafeNode:
        """With the smaller minors for slopes."""
        if len(rows) < 2:
            return self._a[rows[0]][columns[0]] if rows else rounded(1, self._a[0][0].precision)

        def slope(i: int, j: int) -> SafeNode:
            minor = self.number(_without(rows, i), _without(columns, j))
            return xp.stepwise(-minor if (i + j) % 2 else minor)

        places = product(range(len(rows)), repeat=2)
        slopes = [(self._a[rows[i]][columns[j]], partial(slope, i, j)) for i, j in places]
        return xp.with_slopes(self.wide(rows, columns).number, *slopes)

    @property
    def determinant(self) -> Wide:
        return self.wide(self.every, self.every)

    def cofactor(self, row: int, column: int) -> Wide:
        minor = self.wide(_without(self.every, row), _without(self.every, column))
        return -minor if (row + column) % 2 else minor


class _Inverse:
    """Its entries, and sums of their products, with the slopes of d(A⁻¹) = -A⁻¹ dA A⁻¹."""

    def __init__(self, a: Matrix) -> None:
        self._a, self.minors = a, Minors(a)
        self._is_singular = self.minors.determinant.mantissa == 0
        self.wide = cache(lambda i, j: self.minors.cofactor(j, i) / self.minors.determinant)
        self.product = cache(self._product)
        self.columns: Callable[[int, int], Wide] = self.wide
        self.side: list[SafeNode] = []

    def _product(self, factors: tuple[tuple[int, int], ...]) -> SafeNode:
        """Of entries of the inverse. The column -1 stands for the solution."""
        first, *others = (self.columns(*factor) for factor in factors)
        value = xp.where(self._is_singular, math.nan, math.prod(others, start=first).number)

        def by_entry(k: int, m: int) -> SafeNode:
            terms = [self._changed(factors, f, (i, k), (m, j)) for f, (i, j) in enumerate(factors)]
            return xp.stepwise(-sum(terms[1:], terms[0]))

        def by_side(f: int, i: int, k: int) -> SafeNode:
            return xp.stepwise(self._changed(factors, f, (i, k)))

        places = product(self.minors.every, repeat=2)
        slopes = [(self._a[k][m], partial(by_entry, k, m)) for k, m in places]
        for (f, (i, j)), (k, x) in product(enumerate(factors), enumerate(self.side)):
            if j == -1:
                slopes.append((x, partial(by_side, f, i, k)))
        return xp.with_slopes(value, *slopes)

    def _changed(
        self, factors: tuple[tuple[int, int], ...], place: int, *new: tuple[int, int]
    ) -> SafeNode:
        return self.product(tuple(sorted((*factors[:place], *factors[place + 1 :], *new))))


@op(A=SQUARE, most=4)
def det(A: Matrix) -> SafeNode:
    """The determinant. Its gradient is the matrix of cofactors, at a singular matrix too."""
    minors = Minors(A)
    return minors.number(minors.every, minors.every)


@op(A=SQUARE, most=4, gives="tuple")
def slogdet(A: Matrix) -> list[SafeNode]:
    """The sign of the determinant, and the logarithm of its size: 0 and -inf if it is 0."""
    inverse = _Inverse(A)
    mantissa, exponent = inverse.minors.determinant.mantissa, inverse.minors.determinant.exponent
    size, shift = frexp(abs(mantissa))
    places = product(inverse.minors.every, repeat=2)
    slopes = [(A[i][j], xp.stepwise(inverse.product(((j, i),)))) for i, j in places]
    value = xp.log(size) + (exponent + shift) * math.log(2)
    return [xp.sign(mantissa), xp.with_slopes(value, *slopes)]


@op(A=SQUARE, most=4)
def inv(A: Matrix) -> Matrix:
    """The inverse. It is NaN for a singular matrix."""
    inverse = _Inverse(A)
    return [[inverse.product(((i, j),)) for j in range(len(A))] for i in range(len(A))]


@op(A=SQUARE, b=(N,), most=4)
def solve(A: Matrix, b: list[SafeNode]) -> list[SafeNode]:
    """The x with A x = b. It is NaN for a singular matrix."""
    inverse = _Inverse(A)
    # Cramer's rule, whose minors lose nothing where b is nearly a column of A.
    others = (
        Minors([[*row[:k], x, *row[k + 1 :]] for row, x in zip(A, b, strict=True)])
        for k in range(len(b))
    )
    solution = [minors.determinant / inverse.minors.determinant for minors in others]
    inverse.side, inverse.columns = b, lambda i, j: solution[i] if j == -1 else inverse.wide(i, j)
    return [inverse.product(((i, -1),)) for i in range(len(b))]
