"""Modified Bessel functions of the first kind, plain and scaled by exp(-|x|)."""

import math

from gradharness.safe._formulas.fits import I0E_SLOPE_TIMES_POWER, I0E_TIMES_ROOT, I1E_TIMES_ROOT
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node
from gradharness.safe._graph.registry import op

# The power series serve below this, and the fits above.
SWITCH = I0E_TIMES_ROOT.start


def _term(k: int, order: int) -> float:
    return 1 / (2 ** (2 * k + order) * math.factorial(k) * math.factorial(k + order))


def _small_i0(x: Node) -> Node:
    return xp.series(x * x, lambda k: _term(k, 0), SWITCH**2)


def _small_i1(x: Node) -> Node:
    return x * xp.series(x * x, lambda k: _term(k, 1), SWITCH**2)


def _small_i1_slope(x: Node) -> Node:
    return xp.series(x * x, lambda k: (2 * k + 1) * _term(k, 1), SWITCH**2)


def _grown(times_root: Node, size: Node) -> Node:
    """times_root × exp(size) / sqrt(size)."""
    near = xp.minimum(size, 1000)
    return xp.times_exp(times_root / xp.sqrt(near), near)


@op(skip=("warp",))
def i0(x: Node) -> Node:
    """The modified Bessel function of order 0."""
    size = abs(x)
    value = xp.where(size < SWITCH, _small_i0(x), _grown(I0E_TIMES_ROOT(size), size))
    return xp.with_slopes(value, (x, lambda: i1(x)))


@op(skip=("warp",))
def i1(x: Node) -> Node:
    """The modified Bessel function of order 1."""
    size = abs(x)
    is_small = size < SWITCH
    value = xp.where(is_small, _small_i1(x), xp.sign(x) * _grown(I1E_TIMES_ROOT(size), size))
    large_slope = _grown(I0E_TIMES_ROOT(size) - I1E_TIMES_ROOT(size) / size, size)
    return xp.with_slopes(value, (x, xp.where(is_small, _small_i1_slope(x), large_slope)))


@op(skip=("warp",))
def i0e(x: Node) -> Node:
    """exp(-|x|) i0(x). The gradient at 0 is 0."""
    size = abs(x)
    is_small, decay, root = size < SWITCH, xp.exp(-size), xp.sqrt(size)
    value = xp.where(is_small, _small_i0(size) * decay, I0E_TIMES_ROOT(size) / root)
    small_slope = (_small_i1(size) - _small_i0(size)) * decay
    slope = xp.where(is_small, small_slope, I0E_SLOPE_TIMES_POWER(size) / root / size)
    return xp.with_slopes(value, (x, xp.sign(x) * slope))


@op(skip=("warp",))
def i1e(x: Node) -> Node:
    """exp(-|x|) i1(x)."""
    size = abs(x)
    is_small, decay, root = size < SWITCH, xp.exp(-size), xp.sqrt(size)
    value = xp.where(is_small, _small_i1(x) * decay, xp.sign(x) * I1E_TIMES_ROOT(size) / root)
    small_slope = (_small_i1_slope(size) - _small_i1(size)) * decay
    large_slope = -(I0E_SLOPE_TIMES_POWER(size) + I1E_TIMES_ROOT(size)) / root / size
    return xp.with_slopes(value, (x, xp.where(is_small, small_slope, large_slope)))
