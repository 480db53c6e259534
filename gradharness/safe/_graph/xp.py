"""The namespace that formulas are written against. Nodes also take operators and `abs`."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

from gradharness.safe._graph.node import Operand, SafeNode, apply, lift, rounded, widened

where = partial(apply, "where")
maximum = partial(apply, "maximum")  # these two pass a NaN on
minimum = partial(apply, "minimum")
sign = partial(apply, "sign")
copysign = partial(apply, "copysign")
floor = partial(apply, "floor")
rint = partial(apply, "rint")
fmod = partial(apply, "fmod")
scaled_fmod = partial(apply, "scaled_fmod")  # fmod(x, y) × scale, with no flush in between
sqrt = partial(apply, "sqrt")
pow = partial(apply, "pow")
exp = partial(apply, "exp")
exp2 = partial(apply, "exp2")
# Of a whole number, where a power below the normal range may count as 0. It has no slope.
power_of_two = partial(apply, "power_of_two")
# The whole number nearest to log2(|x|) + 1/4, or either neighbour at a near tie. It has no slope.
exponent = partial(apply, "exponent")
expm1 = partial(apply, "expm1")
log = partial(apply, "log")
log2 = partial(apply, "log2")
log10 = partial(apply, "log10")
log1p = partial(apply, "log1p")
sin = partial(apply, "sin")
cos = partial(apply, "cos")
tan = partial(apply, "tan")
asin = partial(apply, "asin")
acos = partial(apply, "acos")
atan = partial(apply, "atan")
atan2 = partial(apply, "atan2")
tanh = partial(apply, "tanh")
logistic = partial(apply, "logistic")  # only for a `shortcut`: its tail underflows too soon
fma = partial(apply, "fma")  # only for a `shortcut`: a × b + c, rounded once
erf = partial(apply, "erf")
erfc = partial(apply, "erfc")
erfinv = partial(apply, "erfinv")
ndtri = partial(apply, "ndtri")

# Over a vector of any length. The result broadcasts against the vector.
sum = partial(apply, "sum")
prod = partial(apply, "prod")
amax = partial(apply, "amax")
position = partial(apply, "position")  # of each entry, from 0

Slope = Operand | Callable[[], Operand]


def with_slopes(value: SafeNode, *slopes: tuple[SafeNode, Slope]) -> SafeNode:
    """`value`, whose derivative is the sum of slope × d(node) over the pairs (node, slope).

    A pair's node may be any node, and where it is a vector and `value` is not, the products are
    summed. A slope that refers back to the result is given as a function of no arguments. Higher
    derivatives are those of the slopes, which may themselves be made `with_slopes`.
    """
    stated = [(node, cache(slope) if callable(slope) else slope) for node, slope in slopes]
    if value.op == "constant" and not stated:
        return value
    return SafeNode("stated", (value,), stated, value.precision, value.exact, value.is_vector)


def stepwise(slope: SafeNode) -> SafeNode:
    """A slope that meets a change one factor at a time: (g × a) / b, where a / b might overflow.

    Write it with the factors that lead the same way, or else use `steep`.
    """
    return apply("stepwise", slope)


def steep(slope: SafeNode, asymptote: SafeNode | None = None) -> SafeNode:
    """A slope that is taken `stepwise` only where it overflows, and there perhaps as another."""
    return apply("steep", slope, slope if asymptote is None else asymptote)


def one_factor(x: SafeNode) -> SafeNode:
    """A product that `stepwise` is not to take apart, since only the whole is in range."""
    return apply("one_factor", x)


def shortcut(condition: SafeNode, quick: SafeNode, careful: SafeNode) -> SafeNode:
    """`careful`, for which `quick` may stand where the condition holds.

    Only a way of running that skips unused branches takes it. The slopes are those of `careful`.
    """
    return apply("shortcut", condition, quick, careful)


def detach(x: SafeNode) -> SafeNode:
    return with_slopes(x)


def flat_at(condition: SafeNode, x: SafeNode) -> SafeNode:
    """x, with zero derivatives where the condition holds: a slope at its pole."""
    return where(condition, detach(x), x)


def nan_at(condition: SafeNode, x: Operand) -> SafeNode:
    """x, but NaN with NaN derivatives where the condition holds: outside a domain."""
    value = where(condition, math.nan, x)
    return with_slopes(value, (lift(x), where(condition, math.nan, 1)))


def all_of(conditions: Iterable[SafeNode]) -> SafeNode:
    return reduce(operator.and_, conditions)


def indicator(condition: SafeNode) -> SafeNode:
    return where(condition, 1, 0)


def clamp(x: Operand, lo: Operand, hi: Operand) -> SafeNode:
    return minimum(maximum(x, lo), hi)


def finite(x: SafeNode) -> SafeNode:
    """The largest finite number in place of an infinity, so that a zero factor still gives 0."""
    return clamp(x, -x.precision.largest, x.precision.largest)


def is_infinite(x: SafeNode) -> SafeNode:
    return abs(x) == math.inf


def by_precision(x: SafeNode, single: float, double: float) -> float:
    return single if x.precision.bits == 32 else double


def minus(x: SafeNode, exact: Operand) -> SafeNode:
    """x minus a literal or parameter, which is not rounded first."""
    nearest = rounded(exact, x.precision)
    if x.precision.bits == 64 or not lift(exact).exact:
        return x - nearest
    rest = exact - widened(nearest)
    return (x - nearest) - where(abs(rest) < math.inf, rest, 0)


def polynomial(x: SafeNode, coefficients: Sequence[float]) -> SafeNode:
    """The constant term comes first."""
    total = rounded(coefficients[-1], x.precision)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def series(x: SafeNode, coefficient: Callable[[int], float], reach: float) -> SafeNode:
    """A power series, with the terms that it and two derivatives need for |x| up to `reach`."""
    negligible = abs(coefficient(0)) * x.precision.eps / 4
    count = 3
    while abs(coefficient(count)) * reach**count * count > negligible:
        count += 1
    return polynomial(x, [coefficient(k) for k in range(count)])


class Fit(NamedTuple):
    """For x from `start` up, a polynomial in (x - start - spread) / (x - start + spread)."""

    start: float
    spread: float
    single: tuple[float, ...]
    double: tuple[float, ...]

    def __call__(self, x: SafeNode) -> SafeNode:
        variable = 1 - 2 * self.spread / (x + (self.spread - self.start))
        return polynomial(variable, self.single if x.precision.bits == 32 else self.double)


class Root(NamedTuple):
    """A zero of a function: the nearest float64, and what that loses."""

    nearest: float
    rest: float

    def offset(self, x: SafeNode) -> SafeNode:
        return minus(x, self.nearest) - self.rest


def rescaling(size: SafeNode) -> SafeNode:
    """A power of two that brings `size` to where sums of its squares are normal numbers."""
    unit = by_precision(size, 1, 8)
    enlarging = where(size < 2.0 ** (-40 * unit), 2.0 ** (90 * unit), 1)
    return where(size > 2.0 ** (40 * unit), 2.0 ** (-80 * unit), enlarging)


def times_exp(factor: Operand, exponent: SafeNode) -> SafeNode:
    """factor × exp(exponent), right even where the exponential alone leaves the normal range.

    A literal factor of at most 1 cannot lift a subnormal, so it takes the short way, which
    overflows with the exponential.
    """
    if (known := lift(factor).constant) is not None and abs(known) <= 1:
        return factor * exp(exponent)
    limit = by_precision(exponent, 64, 512)
    bulk = clamp(exponent, -limit, limit)
    value = (factor * exp(bulk)) * exp(exponent - bulk)
    result: SafeNode = with_slopes(value, (lift(factor), exp(exponent)), (exponent, lambda: result))
    return result
