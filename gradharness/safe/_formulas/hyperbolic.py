"""Hyperbolic functions and their inverses."""

import math

from gradharness.safe._formulas.powers import quotient
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import op

# Above this x ± 1 rounds to x, and up to it x² does not overflow.
LARGE = 2.0**60


def _sinh_and_cosh(x: SafeNode) -> tuple[SafeNode, SafeNode]:
    size = abs(x)
    # exp(|x|) overflows before its half does.
    is_large = size > xp.by_precision(x, 88, 709)
    half = xp.exp(size - xp.indicator(is_large)) * xp.where(is_large, math.e / 2, 0.5)
    other_half = 0.25 / half
    square = x * x
    near_zero = x + x * square * xp.series(square, lambda k: 1 / math.factorial(2 * k + 3), 1)
    odd = xp.copysign(xp.where(size < 1, near_zero, half - other_half), x)
    sine: SafeNode = xp.with_slopes(odd, (x, lambda: cosine))
    cosine: SafeNode = xp.with_slopes(half + other_half, (x, sine))
    return sine, cosine


@op()
def sinh(x: SafeNode) -> SafeNode:
    """The hyperbolic sine."""
    return _sinh_and_cosh(x)[0]


@op()
def cosh(x: SafeNode) -> SafeNode:
    """The hyperbolic cosine."""
    return _sinh_and_cosh(x)[1]


def _tanh_with_slopes(value: SafeNode, x: SafeNode) -> SafeNode:
    decay = xp.exp(-2 * abs(x))
    slope: SafeNode = xp.with_slopes(
        xp.times_exp(4 / ((1 + decay) * (1 + decay)), -2 * abs(x)),
        (x, lambda: -2 * result * slope),
    )
    result: SafeNode = xp.with_slopes(value, (x, slope))
    return result


@op()
def tanh(x: SafeNode) -> SafeNode:
    """The hyperbolic tangent. The gradient keeps its digits in both tails."""
    return _tanh_with_slopes(xp.tanh(x), x)


@op()
def log_cosh(x: SafeNode) -> SafeNode:
    """log(cosh(x))."""
    size = abs(x)
    # With e = expm1(-|x|), cosh(x) - 1 is e² / (2 + 2e).
    drop = xp.expm1(-size)
    is_small = size < 1
    excess = xp.where(is_small, 0.5 * drop * drop / (1 + drop), (1 + drop) * (1 + drop))
    value = xp.log1p(excess) + xp.where(is_small, 0, size - math.log(2))
    # XLA's tanh is too rough to be a gradient.
    fall = xp.expm1(-2 * size)
    slope = _tanh_with_slopes(xp.copysign(fall / (fall + 2), x), x)
    return xp.with_slopes(value, (x, slope))


@op()
def asinh(x: SafeNode) -> SafeNode:
    """The inverse hyperbolic sine."""
    size = abs(x)
    near = xp.minimum(size, LARGE)
    root = xp.sqrt(1 + near * near)
    is_large = size > LARGE
    excess = xp.where(is_large, size, near + near * near / (1 + root))
    value = xp.copysign(xp.log1p(excess) + math.log(2) * xp.indicator(is_large), x)
    slope: SafeNode = xp.with_slopes(
        1 / xp.maximum(root, size), (x, lambda: -(xp.finite(x) * slope) * slope * slope)
    )
    return xp.with_slopes(value, (x, slope))


@op()
def acosh(x: SafeNode) -> SafeNode:
    """The inverse hyperbolic cosine. The gradient at 1 is 0."""
    near = xp.clamp(x, 0, LARGE)
    root = xp.sqrt((near - 1) * (near + 1))
    is_large = x > LARGE
    excess = xp.where(is_large, x, (near - 1) + root)
    value = xp.log1p(excess) + math.log(2) * xp.indicator(is_large)
    slope: SafeNode = xp.with_slopes(
        xp.where(root <= 0, 0, 1 / xp.maximum(root, x - 1)),
        (x, lambda: -(xp.finite(x) * slope) * slope * slope),
    )
    return xp.with_slopes(value, (x, slope))


@op()
def atanh(x: SafeNode) -> SafeNode:
    """The inverse hyperbolic tangent."""
    size = abs(x)
    value = xp.copysign(0.5 * xp.log1p(2 * size / (1 - size)), x)
    gap = xp.with_slopes((1 - x) * (1 + x), (x, -2 * x))
    return xp.with_slopes(xp.nan_at(gap < 0, value), (x, xp.nan_at(gap < 0, quotient(1, gap))))
