"""The minors of a small matrix, in wide numbers and, for moderate entries, in plain ones."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations, product
from typing import Generic, TypeVar

from gradharness.safe._formulas import wide
from gradharness.safe._formulas.wide import Wide
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode, rounded

Rows = list[list[SafeNode]]
Indices = tuple[int, ...]
Number = TypeVar("Number", SafeNode, Wide)


def without(indices: Indices, place: int) -> Indices:
    return indices[:place] + indices[place + 1 :]


class Expansion(Generic[Number]):
    def __init__(
        self,
        entries: list[list[Number]],
        one: Number,
        total: Callable[[Sequence[Number]], Number],
        difference_of_products: Callable[[Number, Number, Number, Number], Number],
    ) -> None:
        self._entries: list[list[Number]] = entries
        self._one: Number = one
        self._total: Callable[[Sequence[Number]], Number] = total
        self._difference: Callable[..., Number] = difference_of_products
        self._every = tuple(range(len(entries)))
        self.minor: Callable[[Indices, Indices], Number] = cache(self._minor)

    def _minor(self, rows: Indices, columns: Indices) -> Number:
        if not rows:
            return self._one
        top = [self._entries[rows[0]][k] for k in columns]
        if len(rows) == 1:
            return top[0]
        if len(rows) == 2:
            left, right = (self._entries[rows[1]][k] for k in columns)
            return self._difference(top[0], right, top[1], left)
        if len(rows) == 4:  # Laplace's expansion, whose terms are small near a matrix of rank one
            return self._total([self._laplace_term(pair) for pair in combinations(range(4), 2)])
        terms = [x * self.minor(rows[1:], without(columns, k)) for k, x in enumerate(top)]
        return self._total([-term if k % 2 else term for k, term in enumerate(terms)])

    def _laplace_term(self, pair: Indices) -> Number:
        others = tuple(k for k in self._every if k not in pair)
        term = self.minor((0, 1), pair) * self.minor((2, 3), others)
        return term if sum(pair) % 2 else -term

    @property
    def determinant(self) -> Number:
        return self.minor(self._every, self._every)

    def cofactor(self, row: int, column: int) -> Number:
        minor = self.minor(without(self._every, row), without(self._every, column))
        return -minor if (row + column) % 2 else minor


def _difference_of_products(a: SafeNode, b: SafeNode, c: SafeNode, d: SafeNode) -> SafeNode:
    """Kahan's a b - c d, which keeps its digits however much cancels."""
    second = c * d
    return xp.fma(a, b, -second) + xp.fma(-c, d, second)


class Minors:
    def __init__(self, a: Rows) -> None:
        self._a, self.every = a, tuple(range(len(a)))
        one, zero = (rounded(x, a[0][0].precision) for x in (1, 0))
        entries = [[Wide.of(x) for x in row] for row in a]
        self.wide = Expansion(entries, Wide(one, zero), wide.total, wide.difference_of_products)
        self.plain = Expansion(a, one, lambda x: sum(x[1:], x[0]), _difference_of_products)
        self.is_moderate = wide.are_plain(x for row in a for x in row)
        self.number = cache(self._number)

    def _number(self, rows: Indices, columns: Indices) -> SafeNode:
        """With the smaller minors for slopes."""
        plain = self.plain.minor(rows, columns)
        if len(rows) < 2:
            return plain

        def slope(i: int, j: int) -> SafeNode:
            minor = self.number(without(rows, i), without(columns, j))
            return xp.stepwise(-minor if (i + j) % 2 else minor)

        places = product(range(len(rows)), repeat=2)
        slopes = [(self._a[rows[i]][columns[j]], partial(slope, i, j)) for i, j in places]
        value = xp.shortcut(self.is_moderate, plain, self.wide.minor(rows, columns).number)
        return xp.with_slopes(value, *slopes)
