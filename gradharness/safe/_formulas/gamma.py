"""The logarithm of the gamma function, and its derivative."""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from gradharness.safe._formulas import fits
from gradharness.safe._formulas.trigonometric import sin_and_cos_pi
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode, lift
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


def _shift(x: SafeNode) -> int:
    """How many steps of the recurrence bring any x > 0 within reach of the asymptotic series."""
    return int(xp.by_precision(x, 5, 10))


def _even_orders(x: SafeNode) -> range:
    return range(2, int(xp.by_precision(x, 10, 20)), 2)


def _positive_digamma(x: SafeNode) -> SafeNode:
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


def _positive_trigamma(x: SafeNode) -> SafeNode:
    count = _shift(x)
    inverse = 1 / (x + count)
    series = xp.polynomial(inverse * inverse, [float(_bernoulli(n)) for n in _even_orders(x)])
    total = inverse + inverse * inverse * (0.5 + inverse * series)
    for k in reversed(range(count)):
        total = total + 1 / (x + k) / (x + k)
    return total


def _is_pole(x: SafeNode) -> SafeNode:
    return (x <= 0) & (x == xp.floor(x))


@op(skip=("warp",))
def digamma(x: SafeNode) -> SafeNode:
    """The derivative of lgamma."""
    # Below 0, reflect. π cot(πx) is 1 / part less a series, and that gives its derivative too.
    part = x - xp.rint(x)
    square = part * part
    smooth = part * xp.series(square, _twice_zeta, 0.25)
    smooth_slope = xp.series(square, lambda k: (2 * k + 1) * _twice_zeta(k), 0.25)
    is_reflected = x <= 0
    positive = xp.where(is_reflected, 1 - x, x)
    value, slope = _positive_digamma(positive), _positive_trigamma(positive)
    value = xp.where(is_reflected, (value + smooth) - 1 / part, xp.where(x == math.inf, x, value))
    slope = xp.where(is_reflected, (smooth_slope - slope) + 1 / part / part, slope)
    return xp.with_slopes(value, (x, xp.steep(xp.flat_at(_is_pole(x), slope), 1 / part / part)))


def _positive_lgamma(x: SafeNode) -> SafeNode:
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
def lgamma(x: SafeNode) -> SafeNode:
    """log |gamma(x)|."""
    # gamma(x) gamma(-x) = -π / (x sin(πx)). For a small x that product would underflow.
    size = abs(x)
    sine = abs(sin_and_cos_pi(xp.finite(x))[0])
    product = xp.where(size < 1e-10, 2 * xp.log(size), xp.log(size * (sine / math.pi)))
    positive = _positive_lgamma(size)
    value = xp.where(_is_pole(x), math.inf, xp.where(x < 0, -product - positive, positive))
    slope = xp.flat_at(_is_pole(x), digamma(x))
    return xp.with_slopes(value, (x, xp.steep(slope, xp.where(_is_pole(x), slope, -1 / x))))


def stirling_rest(inverse: SafeNode, derivatives: int = 0) -> SafeNode:
    """What lgamma(1 / inverse), or with 1 its derivative, has beyond Stirling's formula."""
    orders = _even_orders(inverse)
    coefficients = [float(_bernoulli(n) / n / (-1 if derivatives else n - 1)) for n in orders]
    series = inverse * xp.polynomial(inverse * inverse, coefficients)
    return series * inverse if derivatives else series


def _log_of_sum_over(x: SafeNode, y: SafeNode) -> SafeNode:
    """log((x + y) / x), where the ratio may overflow."""
    ratio = y / x
    value = xp.where(ratio < math.inf, xp.log1p(ratio), xp.log(y) - xp.log(x))
    return xp.with_slopes(value, (x, -_share(y, x) / x), (y, _share(x, y) / x))


def _share(x: SafeNode, y: SafeNode) -> SafeNode:
    """x / (x + y), where the sum may overflow."""
    shrink = xp.detach(xp.where(xp.maximum(x, y) > 1, 0.5, 1))
    whole = x * shrink + y * shrink
    own, other = x * shrink / whole, y * shrink / whole
    return xp.with_slopes(own, (x, other * shrink / whole), (y, -own * shrink / whole))


def _digamma_gap(a: SafeNode, b: SafeNode) -> SafeNode:
    """digamma(a) - digamma(a + b), in terms of one sign."""
    count = _shift(a)
    far = a + count
    rests = stirling_rest(1 / far, 1) - stirling_rest(1 / (far + b), 1)
    total = rests - _log_of_sum_over(far, b) - 0.5 * _share(b, far) / far
    for k in reversed(range(count)):
        total = total - _share(b, a + k) / (a + k)
    return total


@op(skip=("warp",))
def betaln(a: SafeNode, b: SafeNode) -> SafeNode:
    """lgamma(a) + lgamma(b) - lgamma(a + b), for positive arguments, without the cancellation."""
    small, large, count = xp.minimum(a, b), xp.maximum(a, b), _shift(a)
    far = large + count
    gap = stirling_rest(1 / far) - stirling_rest(1 / (far + small))
    ratio = small / far
    # (far - 1/2) log(1 + ratio), which is nearly `small` and must not underflow with the ratio.
    spread = xp.where(ratio < a.precision.eps, small - 0.5 * ratio, (far - 0.5) * xp.log1p(ratio))
    for k in reversed(range(count)):
        gap = gap + xp.log1p(small / (large + k))
    logarithm = xp.log(far) + xp.log1p(ratio)
    one_large = _positive_lgamma(small) + (gap - small * logarithm + (small - spread))
    rest = stirling_rest(1 / small) + 0.5 * (math.log(2 * math.pi) - logarithm)
    both_large = (gap + rest) - spread - (small - 0.5) * _log_of_sum_over(small, far)
    value = xp.where(small < count, one_large, both_large)
    is_outside = (a <= 0) | (b <= 0)
    slopes = (
        (x, xp.steep(xp.nan_at(is_outside, _digamma_gap(x, y)), -_share(y, x) / x))
        for x, y in ((a, b), (b, a))
    )
    return xp.with_slopes(xp.where(is_outside, math.nan, value), *slopes)


@op(skip=("warp",))
def polygamma(x: SafeNode, *, n: Operand = 1.0) -> SafeNode:
    """The nth derivative of digamma, for n of 0, 1 or 2."""
    if (order := lift(n).constant) not in (0, 1, 2):
        raise ValueError("polygamma: n must be the Python number 0, 1 or 2")
    return _polygamma(x, int(order)) if order else digamma(x)


def _polygamma(x: SafeNode, order: int) -> SafeNode:
    """From order 1 up: the recurrence and the asymptotic series, reflected below 0."""

    def over_power(factor: float, y: SafeNode) -> SafeNode:
        inverse = 1 / y
        return math.prod([inverse] * order, start=factor * inverse)

    is_reflected, sign, scale = x <= 0, (-1) ** (order + 1), math.factorial(order)
    y, count = xp.where(is_reflected, 1 - x, x), _shift(x) + 2 * order
    inverse = 1 / (y + count)
    terms = [float(_bernoulli(k) * math.perm(k + order - 1, order - 1)) for k in _even_orders(x)]
    total = scale / order + inverse * (
        scale / 2 + inverse * xp.polynomial(inverse * inverse, terms)
    )
    total = math.prod([inverse] * order, start=total)
    for k in reversed(range(count)):
        total = total + over_power(scale, y + k)
    # The derivatives of -π cot(πx) are polynomials in the cotangent.
    polynomial = np.polynomial.Polynomial([0, -math.pi])
    for _ in range(order):
        polynomial = polynomial.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    sine, cosine = sin_and_cos_pi(x)
    cotangent, coefficients = cosine / sine, polynomial.coef.astype(float).tolist()
    even = xp.polynomial(cotangent * cotangent, coefficients[(order + 1) % 2 :: 2])
    reflected = (even if order % 2 else even * cotangent) - total
    value = xp.where(is_reflected, reflected, sign * total)

    def slope() -> SafeNode:
        own = xp.flat_at(_is_pole(x), _polygamma(x, order + 1))
        return xp.steep(own, xp.where(_is_pole(x), own, value / x * -(order + 1)))

    return xp.with_slopes(value, (x, slope))
