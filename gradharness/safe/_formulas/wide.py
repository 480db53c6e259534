"""Numbers as a mantissa and an exponent, whose products neither overflow nor underflow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from gradharness.safe._formulas.geometry_vectors import frexp, ldexp
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode

NO_EXPONENT = -10_000  # below that of any product of a few numbers
MOST_FACTORS = 5


def is_moderate(x: SafeNode) -> SafeNode:
    """A product of up to `MOST_FACTORS` such numbers is a normal number, and need not be wide."""
    limit = 2.0 ** ((x.precision.max_exponent - 1) // MOST_FACTORS - 1)
    return (abs(x) > 1 / limit) & (abs(x) < limit)


def are_plain(numbers: Iterable[SafeNode]) -> SafeNode:
    return xp.all_of((x == 0) | is_moderate(x) for x in numbers)


@dataclass(frozen=True, eq=False)
class Wide:
    """It has no derivatives: they are stated for the number that it turns into."""

    mantissa: SafeNode
    exponent: SafeNode

    @classmethod
    def of(cls, x: SafeNode) -> "Wide":
        return cls(*frexp(x))

    @property
    def number(self) -> SafeNode:
        return xp.detach(ldexp(self.mantissa, self.exponent))

    @property
    def rank(self) -> SafeNode:
        """The exponent, but below every other for 0."""
        return xp.where(self.mantissa == 0, NO_EXPONENT, self.exponent)

    def over(self, exponent: SafeNode) -> SafeNode:
        """As a number, divided by a power of two that is no smaller."""
        return xp.detach(self.mantissa * xp.power_of_two(self.rank - exponent))

    def __neg__(self) -> "Wide":
        return Wide(-self.mantissa, self.exponent)

    def __mul__(self, other: "Wide") -> "Wide":
        return Wide(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: "Wide") -> "Wide":
        return Wide(self.mantissa / other.mantissa, self.exponent - other.exponent)


def greatest_exponent(terms: Sequence[Wide]) -> SafeNode:
    return reduce(xp.maximum, (term.rank for term in terms))


def total(terms: Sequence[Wide]) -> Wide:
    exponent = greatest_exponent(terms)
    first, *rest = (term.over(exponent) for term in terms)
    return Wide(sum(rest, first), exponent)


def exact_product(x: SafeNode, y: SafeNode) -> tuple[SafeNode, SafeNode]:
    """Of two mantissas: nearly their product, and exactly the rest.

    Every multiplication here is exact, so a compiler that fuses it with an addition changes no bit.
    """
    grid = 2.0 ** ((x.precision.digits - 1) // 2)
    x_high, y_high = xp.rint(x * grid) / grid, xp.rint(y * grid) / grid
    x_low, y_low = x - x_high, y - y_high
    high, one, other, low = x_high * y_high, x_high * y_low, x_low * y_high, x_low * y_low
    product = high + ((one + other) + low)
    return product, (((high - product) + one) + other) + low


def difference_of_products(a: Wide, b: Wide, c: Wide, d: Wide) -> Wide:
    """a b - c d, with all its digits however much cancels. They must come from `Wide.of`."""
    exponent = greatest_exponent([a * b, c * d])
    (p, p_rest), (q, q_rest) = (exact_product(x.mantissa, y.mantissa) for x, y in ((a, b), (c, d)))
    p_weight, q_weight = (xp.power_of_two(term.rank - exponent) for term in (a * b, c * d))
    return Wide((p * p_weight - q * q_weight) + (p_rest * p_weight - q_rest * q_weight), exponent)
