"""Roots, powers and quotients."""

import math

from gradharness.safe._formulas import geometry_vectors
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode, rounded
from gradharness.safe._graph.registry import op


@op()
def sqrt(x: SafeNode) -> SafeNode:
    """The square root. The gradient at 0 is 0."""
    root = xp.sqrt(x)
    return xp.with_slopes(root, (x, xp.where(root <= 0, 0, 0.5 / root)))


@op()
def rsqrt(x: SafeNode) -> SafeNode:
    """1 / sqrt(x)."""
    value = 1 / xp.sqrt(x)
    slope: SafeNode = xp.with_slopes(-0.5 * value / x, (x, lambda: -1.5 * slope / x))
    return xp.with_slopes(value, (x, xp.stepwise(xp.flat_at(x == 0, slope))))


@op()
def cbrt(x: SafeNode) -> SafeNode:
    """The real cube root. The gradient at 0 is 0."""
    # One Newton step mends the rounding of a third.
    guess = xp.copysign(xp.pow(abs(x), 1 / 3), x)
    is_own_root = (x == 0) | xp.is_infinite(x)
    root = xp.where(is_own_root, x, guess + (x / (guess * guess) - guess) / 3)
    slope: SafeNode = xp.with_slopes(root / x / 3, (x, lambda: -2 / 3 * slope / x))
    return xp.with_slopes(root, (x, xp.where(is_own_root, 0, slope)))


@op()
def hypot(x: SafeNode, y: SafeNode) -> SafeNode:
    """sqrt(x² + y²). The gradient at the origin is 0."""
    scale = xp.rescaling(xp.maximum(abs(x), abs(y)))
    a, b = x * scale, y * scale
    root = xp.sqrt(a * a + b * b)
    divisor = xp.where(root == 0, math.inf, root)
    # Shrinking comes after the division, or the smaller side would underflow too soon.
    before, after = xp.maximum(scale, 1), xp.minimum(scale, 1)
    cosine, sine = x * before / divisor * after, y * before / divisor * after
    across = -(cosine * scale) * (sine / divisor)
    return xp.with_slopes(
        root / scale,
        (x, xp.with_slopes(cosine, (x, (sine * scale) * (sine / divisor)), (y, across))),
        (y, xp.with_slopes(sine, (x, across), (y, (cosine * scale) * (cosine / divisor)))),
    )


@op()
def reciprocal(x: SafeNode) -> SafeNode:
    """1 / x."""
    value = 1 / x
    slope: SafeNode = xp.with_slopes(-value / x, (x, lambda: -2 * (slope / x)))
    return xp.with_slopes(value, (x, xp.stepwise(xp.flat_at(x == 0, slope))))


@op()
def square(x: SafeNode) -> SafeNode:
    """x²."""
    return xp.with_slopes(x * x, (x, 2 * x))


def quotient(x: Operand, y: SafeNode) -> SafeNode:
    """x / y as a slope: its own derivatives are 0 at the pole."""
    return xp.flat_at(y == 0, x / y)


@op()
def divide(x: SafeNode, y: SafeNode) -> SafeNode:
    """x / y. The gradient never forms y²."""
    value = x / y
    inverse = 1 / y
    by_x = xp.nan_at((x == 0) & (y == 0), xp.flat_at(y == 0, inverse))
    by_y: SafeNode = xp.with_slopes(-value / y, (x, -inverse / y), (y, lambda: -2 * (by_y / y)))
    return xp.with_slopes(value, (x, xp.stepwise(by_x)), (y, xp.steep(xp.flat_at(y == 0, by_y))))


def _is_normal(size: SafeNode) -> SafeNode:
    return (size >= size.precision.smallest_normal) & (size < math.inf)


def _power_slope(size: SafeNode, y: SafeNode, power: SafeNode, root: SafeNode) -> SafeNode:
    """y × size^(y - 1), given size^y and its root. Dividing is more exact, for y - 1 may round."""
    y_first = (abs(y) < 1) | (power < 1)
    divided = xp.where(y_first, y, 1) * power / size * xp.where(y_first, 1, y)
    lowered = xp.pow(size, y - 1)
    both_underflow = xp.maximum(power, lowered) < size.precision.smallest_normal
    extreme = xp.where(both_underflow, y * root / size * root, y * lowered)
    return xp.where(_is_normal(power), divided, extreme)


@op()
def pow(x: SafeNode, y: SafeNode) -> SafeNode:
    """x to the power y. The gradient is 0 at an infinite slope, and by y where x ≤ 0."""
    value = xp.pow(x, y)
    size, power = abs(x), abs(value)
    at_zero, at_pole = x == 0, (x == 0) & (y < 0)
    outside = (x < 0) & (y != xp.floor(y))
    sign = xp.copysign(1, value)
    odd_sign = sign * xp.copysign(1, x)
    logarithm = xp.log(size)
    # The power may leave the normal range where its derivatives do not.
    root = xp.pow(size, y * 0.5)

    slope = _power_slope(size, y, power, root)
    lowered = xp.where(_is_normal(power), power / size, xp.pow(size, y - 1))
    lowered_slope = _power_slope(size, y - 1, lowered, xp.pow(size, (y - 1) * 0.5))
    bend = xp.where(y < 0.5, (y - 1) * slope / size, y * lowered_slope)
    by_xx = xp.where(at_zero, 2 * xp.indicator(y == 2), sign * bend)
    by_xy = xp.where(x <= 0, 0, lowered * xp.finite(1 + y * logarithm))
    by_yy = xp.where(x <= 0, 0, (root * logarithm) * (root * logarithm))

    by_x = xp.where(at_zero & (y >= 0), xp.indicator(y == 1), slope * odd_sign)
    by_y = xp.where(_is_normal(power), power * logarithm, root * xp.finite(logarithm) * root)
    by_y = xp.where(x <= 0, xp.where(at_pole, -math.inf, 0), by_y)

    def differentiable(node: SafeNode, along_x: SafeNode, along_y: SafeNode) -> SafeNode:
        return xp.steep(xp.nan_at(outside, xp.with_slopes(node, (x, along_x), (y, along_y))))

    return xp.with_slopes(
        value, (x, differentiable(by_x, by_xx, by_xy)), (y, differentiable(by_y, by_xy, by_yy))
    )


def _modulo(value: SafeNode, x: SafeNode, y: SafeNode, rounded_ratio: SafeNode) -> SafeNode:
    """The slope by y is minus the whole quotient, which the remainder tells unless it is 0."""
    whole = xp.where(value == 0, rounded_ratio, xp.rint(x / y - value / y))
    whole = xp.where(xp.is_infinite(value), -1, whole)
    slope = xp.steep(xp.detach(-whole), -x / y)
    undefined = (y == 0) | xp.is_infinite(x)
    return xp.with_slopes(value, (x, xp.nan_at(undefined, 1)), (y, slope))


@op()
def fmod(x: SafeNode, y: SafeNode) -> SafeNode:
    """The remainder of x / y that has the sign of x."""
    return _modulo(xp.fmod(x, y), x, y, xp.copysign(xp.floor(abs(x / y)), x / y))


@op()
def remainder(x: SafeNode, y: SafeNode) -> SafeNode:
    """The remainder of x / y that has the sign of y."""
    # The scale keeps the rest from being subnormal: flushed, it would pass for a jump.
    scale = xp.where(abs(y) < x.precision.smallest_normal * 2.0**60, 2.0**60, 1)
    rest = xp.scaled_fmod(x, y, scale)
    wraps = rest * xp.sign(y) < 0
    value = xp.copysign(xp.where(wraps, rest + y * scale, rest) / scale, y)
    return _modulo(value, x, y, xp.floor(x / y))


@op()
def ldexp(x: SafeNode, *, n: Operand = -1.0) -> SafeNode:
    """x × 2**n, for a whole number n, also where the power alone is out of range."""
    exponent, reach = rounded(n, x.precision), 2 * x.precision.max_exponent - 2
    slope = geometry_vectors.ldexp(rounded(1, x.precision), exponent)
    near = x
    if exponent.constant is None or abs(exponent.constant) > reach:
        near = geometry_vectors.ldexp(x, exponent - xp.clamp(exponent, -reach, reach))
    return xp.with_slopes(geometry_vectors.ldexp(near, exponent), (x, xp.stepwise(slope)))
