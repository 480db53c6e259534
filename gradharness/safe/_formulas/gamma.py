"""The logarithm of the gamma function, and its derivative."""

import math
from fractions import Fraction
from functools import cache

from gradharness.safe._formulas import fits
from gradharness.safe._formulas.trigonometric import sin_and_cos_pi
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node
from gradharness.safe._graph.registry import op

ROOT = fits.DIGAMMA_ROOT.nearest


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)


def _twice_zeta(k: int) -> float:
    """2 ζ(2k + 2)."""
    n = 2 * k + 2
    return float(abs(_bernoulli(n)) * (2 * Fraction(math.pi)) ** n / math.factorial(n))


def _shift(x: Node) -> int:
    """How many steps of the recurrence bring any x > 0 within reach of the asymptotic series."""
    return int(xp.by_precision(x, 5, 10))


def _even_orders(x: Node) -> range:
    return range(2, int(xp.by_precision(x, 10, 20)), 2)


def _positive_digamma(x: Node) -> Node:
    """Summed as digamma(x) - digamma(ROOT), so that every term vanishes at the root."""
    offset = xp.finite(fits.DIGAMMA_ROOT.offset(x))
    count = _shift(x)
    coefficients = [float(_bernoulli(n) / n) for n in _even_orders(x)]
    inverse, inverse_at_root = 1 / (x + count), 1 / (ROOT + count)
    square = inverse * inverse
    at_root = sum(c * inverse_at_root ** (2 * k + 2) for k, c in enumerate(coefficients))
    total = at_root - square * xp.polynomial(square, coefficients)
    total = total + offset / (x + count) * (0.5 * inverse_at_root)
    for k in reversed(range(1, count)):
        total = total + offset / (x + k) * (1 / (ROOT + k))
    return total + xp.log1p(offset * inverse_at_root) + offset * (1 / ROOT) / x


def _positive_trigamma(x: Node) -> Node:
    count = _shift(x)
    inverse = 1 / (x + count)
    series = xp.polynomial(inverse * inverse, [float(_bernoulli(n)) for n in _even_orders(x)])
    total = inverse + inverse * inverse * (0.5 + inverse * series)
    for k in reversed(range(count)):
        total = total + 1 / (x + k) / (x + k)
    return total


def _is_pole(x: Node) -> Node:
    return (x <= 0) & (x == xp.floor(x))


@op(skip=("warp",))
def digamma(x: Node) -> Node:
    """The derivative of lgamma."""
    # Below 0, reflect. π cot(πx) is 1 / part less a series, and that gives its derivative too.
    part = x - xp.rint(x)
    square = part * part
    smooth = part * xp.series(square, _twice_zeta, 0.25)
    smooth_slope = xp.series(square, lambda k: (2 * k + 1) * _twice_zeta(k), 0.25)
    is_reflected = x <= 0
    positive = xp.where(is_reflected, 1 - x, x)
    value, slope = _positive_digamma(positive), _positive_trigamma(positive)
    value = xp.where(is_reflected, (value + smooth) - 1 / part, value)
    slope = xp.where(is_reflected, (smooth_slope - slope) + 1 / part / part, slope)
    return xp.with_slopes(value, (x, xp.flat_at(_is_pole(x), slope)))


def _positive_lgamma(x: Node) -> Node:
    """Stirling's formula, arranged about whichever zero is nearer."""
    is_small, is_near_one = x < 0.5, x < 1.5
    z = xp.where(is_small, x + 1, xp.finite(x))
    offset = xp.where(is_small, x, z - xp.where(is_near_one, 1, 2))
    logarithm = xp.log1p(offset * xp.where(is_near_one, 1, 0.5))
    rest = xp.where(is_near_one, fits.LGAMMA_AROUND_ONE(z), fits.LGAMMA_AROUND_TWO(z))
    # Halved, since the first product overflows before the sum does.
    value = 2 * ((0.5 * z - 0.25) * logarithm + (0.5 * offset) * rest)
    return xp.where(is_small, value - xp.log(x), value)


@op(skip=("warp",))
def lgamma(x: Node) -> Node:
    """log |gamma(x)|."""
    # gamma(x) gamma(-x) = -π / (x sin(πx)). For a small x that product would underflow.
    size = abs(x)
    sine = abs(sin_and_cos_pi(xp.finite(x))[0])
    product = xp.where(size < 1e-10, 2 * xp.log(size), xp.log(size * (sine / math.pi)))
    positive = _positive_lgamma(size)
    value = xp.where(_is_pole(x), math.inf, xp.where(x < 0, -product - positive, positive))
    return xp.with_slopes(value, (x, xp.flat_at(_is_pole(x), digamma(x))))
