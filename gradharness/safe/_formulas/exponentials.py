"""Exponentials and logarithms, and the entropies made of them."""

import math

from gradharness.safe._formulas.logistic import sigmoid
from gradharness.safe._formulas.powers import quotient
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import op

LOG_2 = math.log(2)


@op()
def exp(x: SafeNode) -> SafeNode:
    """e to the power x."""
    return xp.exp(x)


@op()
def exp2(x: SafeNode) -> SafeNode:
    """2 to the power x."""
    # The derivatives overflow later than the value.
    shift = xp.indicator(x > 2)
    slope = xp.exp2(x - 2 * shift) * (LOG_2 * (1 + 3 * shift))
    return xp.with_slopes(xp.exp2(x), (x, slope))


@op()
def expm1(x: SafeNode) -> SafeNode:
    """exp(x) - 1."""
    return xp.expm1(x)


def _logarithm(value: SafeNode, x: SafeNode, unit: float = 1) -> SafeNode:
    return xp.with_slopes(value, (x, xp.stepwise(xp.nan_at(x < 0, quotient(unit, x)))))


@op()
def log(x: SafeNode) -> SafeNode:
    """The natural logarithm."""
    return _logarithm(xp.log(x), x)


@op()
def log2(x: SafeNode) -> SafeNode:
    """The logarithm to base 2."""
    return _logarithm(xp.log2(x), x, 1 / LOG_2)


@op()
def log10(x: SafeNode) -> SafeNode:
    """The logarithm to base 10."""
    return _logarithm(xp.log10(x), x, math.log10(math.e))


@op()
def log1p(x: SafeNode) -> SafeNode:
    """log(1 + x)."""
    return _logarithm(xp.log1p(x), 1 + x)


@op()
def log1mexp(x: SafeNode) -> SafeNode:
    """log(1 - exp(x)), for x ≤ 0."""
    power, gap = xp.exp(x), -xp.expm1(x)
    value = xp.where(x > -LOG_2, xp.log(gap), xp.log1p(-power))
    slope: SafeNode = xp.with_slopes(-power / abs(gap), (x, lambda: slope * (1 - slope)))
    return xp.with_slopes(value, (x, xp.steep(xp.nan_at(x > 0, xp.flat_at(x == 0, slope)))))


@op()
def logaddexp(x: SafeNode, y: SafeNode) -> SafeNode:
    """log(exp(x) + exp(y)). Where both are the same infinity, the gradient is 0."""
    lead = xp.with_slopes(xp.where(x == y, 0, x - y), (x, 1), (y, -1))
    value = xp.maximum(x, y) + xp.log1p(xp.exp(-abs(lead)))
    defined = xp.indicator((x != y) | ~xp.is_infinite(x))
    return xp.with_slopes(value, (x, defined * sigmoid(lead)), (y, defined * sigmoid(-lead)))


@op()
def logit(x: SafeNode) -> SafeNode:
    """log(x / (1 - x))."""
    # Next to a half, the logarithm would see only the rounding of the quotient.
    value = xp.where(x < 0.25, xp.log(x / (1 - x)), xp.log1p((2 * x - 1) / (1 - x)))
    spread = x * (1 - x)
    slope = xp.stepwise(xp.nan_at(spread < 0, quotient(1, spread)))
    return xp.with_slopes(value, (x, slope))


@op()
def entr(x: SafeNode) -> SafeNode:
    """-x log(x). The value and the gradient at 0 are 0."""
    logarithm = xp.log(x)
    at_zero = x == 0
    value = xp.where(at_zero, 0, -x * logarithm)
    return xp.with_slopes(value, (x, xp.where(at_zero, 0, -1 - logarithm)))


def _times_logarithm(x: SafeNode, logarithm: SafeNode, of: SafeNode) -> SafeNode:
    """x × logarithm, where the logarithm is that of `of`."""
    ignored = (x == 0) & ((of <= 0) | (of == math.inf))
    by_x = xp.where(ignored, 0, xp.flat_at(of == 0, logarithm))
    by_argument = xp.where(ignored, 0, xp.nan_at(of < 0, quotient(x, of)))
    return xp.with_slopes(x * by_x, (x, by_x), (of, xp.steep(by_argument)))


@op()
def xlogy(x: SafeNode, y: SafeNode) -> SafeNode:
    """x log(y), and 0 where x is 0."""
    return _times_logarithm(x, log(y), y)


@op()
def xlog1py(x: SafeNode, y: SafeNode) -> SafeNode:
    """x log(1 + y), and 0 where x is 0."""
    return _times_logarithm(x, log1p(y), 1 + y)


@op()
def rel_entr(x: SafeNode, y: SafeNode) -> SafeNode:
    """x log(x / y). The value and the gradient are 0 where x is 0."""
    ratio = x / y
    in_range = (ratio >= x.precision.smallest_normal) & (ratio < math.inf)
    # The difference of two small numbers might be flushed to zero.
    scale = xp.rescaling(y)
    near_one = xp.log1p((x * scale - y * scale) / (y * scale))
    far = xp.where(in_range, xp.log(ratio), xp.log(x) - xp.log(y))
    logarithm = xp.with_slopes(
        xp.where(abs(ratio - 1) < 0.5, near_one, far), (x, 1 / x), (y, -1 / y)
    )

    def guarded(node: SafeNode) -> SafeNode:
        return xp.nan_at((x < 0) | (y < 0), xp.where(x == 0, 0, xp.flat_at(y == 0, node)))

    by_x, by_y = guarded(logarithm + 1), xp.steep(guarded(-ratio))
    return xp.with_slopes(guarded(x * logarithm), (x, by_x), (y, by_y))
