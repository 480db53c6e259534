"""Modified Bessel functions of the first kind, plain and scaled by exp(-|x|)."""

import math

from gradharness.safe._formulas import fits
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import op

# The power series serve below this, and the fits above.
SWITCH = fits.I0E_TIMES_SQRT.start


def _term(k: int, order: int) -> float:
    return 1 / (2 ** (2 * k + order) * math.factorial(k) * math.factorial(k + order))


def _small_i0(x: SafeNode) -> SafeNode:
    return xp.series(x * x, lambda k: _term(k, 0), SWITCH**2)


def _small_i1(x: SafeNode) -> SafeNode:
    return x * xp.series(x * x, lambda k: _term(k, 1), SWITCH**2)


def _small_i1_slope(x: SafeNode) -> SafeNode:
    return xp.series(x * x, lambda k: (2 * k + 1) * _term(k, 1), SWITCH**2)


def _grown(times_sqrt: SafeNode, size: SafeNode) -> SafeNode:
    """times_sqrt × exp(size) / sqrt(size)."""
    near = xp.minimum(size, 1000)
    return xp.times_exp(times_sqrt / xp.sqrt(near), near)


@op(skip=("warp",))
def i0(x: SafeNode) -> SafeNode:
    """The modified Bessel function of order 0."""
    size = abs(x)
    value = xp.where(size < SWITCH, _small_i0(x), _grown(fits.I0E_TIMES_SQRT(size), size))
    return xp.with_slopes(value, (x, lambda: i1(x)))


@op(skip=("warp",))
def i1(x: SafeNode) -> SafeNode:
    """The modified Bessel function of order 1."""
    size = abs(x)
    is_small = size < SWITCH
    value = xp.where(is_small, _small_i1(x), xp.sign(x) * _grown(fits.I1E_TIMES_SQRT(size), size))
    zeroth, first = fits.I0E_TIMES_SQRT(size), fits.I1E_TIMES_SQRT(size)
    bend = xp.sign(x) * _grown(first - (zeroth - 2 * first / size) / size, size)
    large_slope = xp.with_slopes(_grown(zeroth - first / size, size), (x, bend))
    return xp.with_slopes(value, (x, xp.where(is_small, _small_i1_slope(x), large_slope)))


@op(skip=("warp",))
def i0e(x: SafeNode) -> SafeNode:
    """exp(-|x|) i0(x). The gradient at 0 is 0."""
    size = abs(x)
    is_small, decay, root = size < SWITCH, xp.exp(-size), xp.sqrt(size)
    value = xp.where(is_small, _small_i0(size) * decay, fits.I0E_TIMES_SQRT(size) / root)
    small_slope = (_small_i1(size) - _small_i0(size)) * decay
    slope = xp.where(is_small, small_slope, fits.I0E_SLOPE_TIMES_POWER(size) / root / size)
    return xp.with_slopes(value, (x, xp.sign(x) * slope))


@op(skip=("warp",))
def i1e(x: SafeNode) -> SafeNode:
    """exp(-|x|) i1(x)."""
    size = abs(x)
    is_small, decay, root = size < SWITCH, xp.exp(-size), xp.sqrt(size)
    value = xp.where(is_small, _small_i1(x) * decay, xp.sign(x) * fits.I1E_TIMES_SQRT(size) / root)
    small_slope = (_small_i1_slope(size) - _small_i1(size)) * decay
    # The same difference cancels further out, so there its zero is factored out.
    shifted = xp.finite(size) + 1
    over_power = fits.I1E_SLOPE(size) / xp.sqrt(shifted) / shifted
    large_slope = fits.I1E_ROOT.offset(xp.finite(size)) / shifted * over_power
    slope = xp.where(size < fits.I1E_SLOPE.start, small_slope, large_slope)
    return xp.with_slopes(value, (x, slope))
