"""Piecewise ops. At a kink the gradient is the subgradient of least norm."""

import math

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import op

SELU_SCALE = 1.0507009873554804934193349852946
SELU_ALPHA = 1.6732632423543772848170429916717


@op()
def abs_(x: SafeNode) -> SafeNode:
    """The absolute value. The gradient at 0 is 0."""
    return xp.with_slopes(abs(x), (x, xp.sign(x)))


@op()
def sign(x: SafeNode) -> SafeNode:
    """-1, 0 or 1."""
    return xp.sign(x)


@op()
def floor(x: SafeNode) -> SafeNode:
    """The largest whole number that is not above x."""
    return xp.floor(x)


@op()
def copysign(x: SafeNode, y: SafeNode) -> SafeNode:
    """The size of x with the sign of y. The gradient at x = 0 is 0."""
    return xp.with_slopes(xp.copysign(x, y), (x, xp.sign(x) * xp.copysign(1, y)))


def _choice(value: SafeNode, x: SafeNode, y: SafeNode, takes_x: SafeNode) -> SafeNode:
    share = xp.where(x == y, 0.5, xp.indicator(takes_x))
    return xp.with_slopes(value, (x, share), (y, 1 - share))


@op()
def maximum(x: SafeNode, y: SafeNode) -> SafeNode:
    """The larger of x and y. At a tie each gets half of the gradient."""
    return _choice(xp.maximum(x, y), x, y, x > y)


@op()
def minimum(x: SafeNode, y: SafeNode) -> SafeNode:
    """The smaller of x and y. At a tie each gets half of the gradient."""
    return _choice(xp.minimum(x, y), x, y, x < y)


@op()
def clip(x: SafeNode, *, lo: Operand = -math.inf, hi: Operand = math.inf) -> SafeNode:
    """x, kept between lo and hi. The gradient at either bound is 0."""
    return xp.with_slopes(xp.clamp(x, lo, hi), (x, xp.indicator((x > lo) & (x < hi))))


@op()
def hardtanh(x: SafeNode, *, lo: Operand = -1.0, hi: Operand = 1.0) -> SafeNode:
    """clip, between -1 and 1 by default."""
    return clip(x, lo=lo, hi=hi)


@op()
def relu(x: SafeNode) -> SafeNode:
    """max(x, 0). The gradient at 0 is 0."""
    return xp.with_slopes(xp.maximum(x, 0), (x, xp.indicator(x > 0)))


@op()
def relu6(x: SafeNode) -> SafeNode:
    """clip(x, 0, 6)."""
    return clip(x, lo=0, hi=6)


def _joined_at_zero(x: SafeNode, left: Operand, left_at_zero: Operand, right: float) -> SafeNode:
    """The slope of a function that has these slopes on either side of 0."""
    least = xp.clamp(0, xp.minimum(left_at_zero, right), xp.maximum(left_at_zero, right))
    return xp.where(x > 0, right, xp.where(x == 0, least, left))


@op()
def leaky_relu(x: SafeNode, *, slope: Operand = 0.01) -> SafeNode:
    """x above 0, and slope × x below."""
    value = xp.maximum(x, 0) + slope * xp.minimum(x, 0)
    return xp.with_slopes(value, (x, _joined_at_zero(x, slope, slope, 1)))


def _exponential_unit(x: SafeNode, depth: Operand, rise: float) -> SafeNode:
    value = rise * xp.maximum(x, 0) + depth * xp.expm1(xp.minimum(x, 0))
    slope = _joined_at_zero(x, xp.times_exp(depth, xp.minimum(x, 0)), depth, rise)
    return xp.with_slopes(value, (x, slope))


@op()
def elu(x: SafeNode, *, alpha: Operand = 1.0) -> SafeNode:
    """x above 0, and alpha × expm1(x) below."""
    return _exponential_unit(x, alpha, 1)


@op()
def selu(x: SafeNode) -> SafeNode:
    """The self-normalising multiple of elu."""
    return _exponential_unit(x, SELU_SCALE * SELU_ALPHA, SELU_SCALE)


@op()
def softsign(x: SafeNode) -> SafeNode:
    """x / (1 + |x|)."""
    divisor = 1 + abs_(x)
    return xp.with_slopes(xp.finite(x) / xp.finite(divisor), (x, 1 / divisor / divisor))


@op()
def hardsigmoid(x: SafeNode) -> SafeNode:
    """clip(x + 3, 0, 6) / 6."""
    return xp.with_slopes(xp.clamp(x + 3, 0, 6) / 6, (x, xp.where(abs(x) < 3, 1 / 6, 0)))


@op()
def hardswish(x: SafeNode) -> SafeNode:
    """x hardsigmoid(x)."""
    slope = xp.where(x >= 3, 1, xp.where(x <= -3, 0, (x + 1.5) / 3))
    return xp.with_slopes(xp.maximum(x, -3) * hardsigmoid(x), (x, slope))


def _shrink_slope(x: SafeNode, lambd: Operand) -> SafeNode:
    # Nothing is shrunk when lambd is 0, not even 0.
    return xp.indicator((abs(x) > lambd) | (lambd == 0))


@op()
def hardshrink(x: SafeNode, *, lambd: Operand = 0.5) -> SafeNode:
    """x where |x| is above lambd, and 0 elsewhere."""
    return xp.with_slopes(xp.where(abs(x) <= lambd, 0, x), (x, _shrink_slope(x, lambd)))


@op()
def softshrink(x: SafeNode, *, lambd: Operand = 0.5) -> SafeNode:
    """x moved towards 0 by lambd, but not past it."""
    value = xp.copysign(xp.maximum(xp.minus(abs(x), lambd), 0), x)
    return xp.with_slopes(value, (x, _shrink_slope(x, lambd)))


@op()
def huber(x: SafeNode, *, delta: Operand = 1.0) -> SafeNode:
    """x² / 2 up to |x| = delta, and continued along its tangents from there."""
    slope = clip(x, lo=-delta, hi=delta)
    return xp.with_slopes(slope * (x - 0.5 * slope), (x, slope))
