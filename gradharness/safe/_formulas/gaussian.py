"""The error function, the normal distribution, and their relatives."""

import math

from gradharness.safe._formulas.fits import ERFC_TAIL, GELU_ROOT, GELU_TAIL
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import op

ROOT_HALF = math.sqrt(0.5)
ROOT_PI = math.sqrt(math.pi)

# Beyond this every Gaussian has underflowed, and no square has overflowed.
TAIL = 50.0


def _excess(x: SafeNode) -> SafeNode:
    """K, where erfcx(x) = 1 / (sqrt(π) (x + K)), for x ≥ 0.

    The derivatives in the tails are differences that leave only K, so it is computed itself.
    """
    return 0.5 / (x + 0.5 * ERFC_TAIL(x))


def _scaled_erfc(x: SafeNode) -> SafeNode:
    return (1 / ROOT_PI) / (x + _excess(x))


def _bell(height: float, x: SafeNode, rate: float) -> SafeNode:
    """height × exp(-rate x²)."""
    near = xp.clamp(x, -TAIL, TAIL)
    return xp.times_exp(height, -rate * (near * near))


def _density(x: SafeNode) -> SafeNode:
    return _bell(ROOT_HALF / ROOT_PI, x, 0.5)


@op()
def erf(x: SafeNode) -> SafeNode:
    """The error function."""
    return xp.with_slopes(xp.erf(x), (x, _bell(2 / ROOT_PI, x, 1)))


@op()
def erfc(x: SafeNode) -> SafeNode:
    """1 - erf(x)."""
    return xp.with_slopes(xp.erfc(x), (x, _bell(-2 / ROOT_PI, x, 1)))


@op(skip=("warp",))
def ndtr(x: SafeNode) -> SafeNode:
    """The standard normal distribution function."""
    return xp.with_slopes(0.5 * xp.erfc(-ROOT_HALF * x), (x, _density(x)))


@op()
def gelu(x: SafeNode) -> SafeNode:
    """x ndtr(x)."""
    near = xp.clamp(x, -TAIL, TAIL)
    size = abs(near)
    # ndtr(x) + x ndtr'(x) cancels around its zero, so that is factored out.
    left_slope = xp.times_exp(GELU_ROOT.offset(size) * GELU_TAIL(size), -0.5 * (near * near))
    slope = xp.with_slopes(
        xp.where(x < 0, left_slope, 1 - left_slope), (x, _density(x) * (2 - near * near))
    )
    return xp.with_slopes(xp.maximum(x, -TAIL) * ndtr(x), (x, slope))


def _exp_of_square(x: SafeNode) -> SafeNode:
    # The square of the rounded part is exact, and the exponential magnifies any error.
    head = xp.rint(x * 256) / 256
    bulk = xp.exp(head * head)
    return bulk + xp.finite(bulk) * xp.expm1((x - head) * (x + head))


@op(skip=("warp",))
def erfcx(x: SafeNode) -> SafeNode:
    """exp(x²) erfc(x)."""
    size = abs(x)
    near = xp.minimum(size, TAIL)
    mirrored = xp.where(x < 0, _exp_of_square(near), 0)
    mirrored = xp.with_slopes(mirrored, (x, lambda: -2 * near * mirrored))
    right = _scaled_erfc(size)
    slope = xp.steep(-2 * _excess(size) * right - 4 * near * mirrored, -4 * near * mirrored)
    return xp.with_slopes(xp.where(x < 0, 2 * mirrored - right, right), (x, slope))


@op(skip=("warp",))
def log_ndtr(x: SafeNode) -> SafeNode:
    """log(ndtr(x))."""
    depth = -ROOT_HALF * x
    in_left_tail = x < -1
    tail_value = math.log(0.5 / ROOT_PI) - xp.log(depth + _excess(depth)) - (0.5 * x) * x
    value = xp.where(in_left_tail, tail_value, xp.log1p(-ndtr(-x)))
    slope = xp.where(in_left_tail, math.sqrt(2) * _excess(depth) - x, _density(x) / ndtr(x))
    return xp.with_slopes(value, (x, slope))


def _mended(guess: SafeNode, tail: SafeNode) -> SafeNode:
    """A Newton step towards the y ≥ 0 with erfc(y) = tail, made on the logarithms."""
    steepness = guess + _excess(guess)
    error = (-xp.log(tail) - guess * guess) - xp.log(ROOT_PI * steepness)
    return guess + 0.5 * error / steepness


def _inverse_slope(guess: SafeNode, tail: SafeNode, unit: float) -> SafeNode:
    """unit × exp(y²) for the y ≥ 0 with erfc(y) = tail."""
    # Away from the middle exp(y²) would magnify the error of y, and erfcx(y) / tail does not.
    y = _mended(guess, tail)
    outer = (unit / ROOT_PI) / (y + _excess(y)) / tail
    slope = xp.where(tail > 0.4, unit * xp.exp(guess * guess), outer)
    return xp.where(tail == 0, math.inf, slope)


@op()
def erfinv(x: SafeNode) -> SafeNode:
    """The inverse of erf."""
    tail = 1 - abs(x)
    value = xp.copysign(xp.where(tail == 0, math.inf, xp.erfinv(abs(x))), x)
    result = xp.with_slopes(xp.nan_at(tail < 0, value), (x, lambda: xp.flat_at(tail == 0, slope)))
    slope: SafeNode = xp.with_slopes(
        xp.nan_at(tail < 0, _inverse_slope(abs(value), tail, ROOT_PI / 2)),
        (x, lambda: 2 * result * slope * slope),
    )
    return result


@op(skip=("warp",))
def ndtri(x: SafeNode) -> SafeNode:
    """The inverse of ndtr."""
    tail = 2 * xp.minimum(x, 1 - x)
    value = xp.ndtri(x)
    result = xp.with_slopes(value, (x, lambda: xp.steep(xp.flat_at(tail == 0, slope))))
    slope: SafeNode = xp.with_slopes(
        _inverse_slope(ROOT_HALF * abs(value), tail, math.sqrt(2 * math.pi)),
        (x, lambda: result * slope * slope),
    )
    return result
