"""Circular functions and their inverses."""

import math

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode
from gradharness.safe._graph.registry import op


@op()
def sin(x: SafeNode) -> SafeNode:
    """The sine."""
    return xp.sin(x)


@op()
def cos(x: SafeNode) -> SafeNode:
    """The cosine."""
    return xp.cos(x)


@op()
def tan(x: SafeNode) -> SafeNode:
    """The tangent."""
    return xp.tan(x)


def _asin_slope(x: SafeNode) -> SafeNode:
    # 1 - x² would lose its digits next to ±1.
    gap = (1 - x) * (1 + x)
    slope: SafeNode = xp.with_slopes(
        xp.where(gap == 0, 0, 1 / xp.sqrt(gap)), (x, lambda: x * slope * slope * slope)
    )
    return slope


@op()
def asin(x: SafeNode) -> SafeNode:
    """The inverse sine. The gradient at ±1 is 0."""
    return xp.with_slopes(xp.asin(x), (x, _asin_slope(x)))


@op()
def acos(x: SafeNode) -> SafeNode:
    """The inverse cosine. The gradient at ±1 is 0."""
    return xp.with_slopes(xp.acos(x), (x, -_asin_slope(x)))


def _room(x: SafeNode, eps: Operand) -> SafeNode:
    """1 - eps - |x|, with the right sign even where 1 - eps is not a float64."""
    return xp.where(eps < 0.5, xp.minus(1 - abs(x), eps), -xp.minus(abs(x), 1 - eps))


def _angle_at_joint(eps: Operand) -> SafeNode:
    """acos(1 - eps)."""
    return xp.detach(2 * xp.asin(xp.sqrt(eps / 2)))


@op()
def acos_clamped(x: SafeNode, *, eps: Operand = 1e-7) -> SafeNode:
    """acos(clip(x, -(1 - eps), 1 - eps)), with bounds that are not rounded to x's dtype."""
    angle = _angle_at_joint(eps)
    return xp.where(_room(x, eps) <= 0, xp.where(x < 0, math.pi - angle, angle), acos(x))


@op()
def acos_extrapolated(x: SafeNode, *, eps: Operand = 1e-4) -> SafeNode:
    """acos(x), continued along its tangents from ±(1 - eps)."""
    room = _room(x, eps)
    steepness = 1 / xp.sqrt(eps * (2 - eps))
    line = _angle_at_joint(eps) + steepness * room
    beyond = room < 0
    value = xp.where(beyond, xp.where(x < 0, math.pi - line, line), xp.acos(x))
    return xp.with_slopes(value, (x, -xp.where(beyond, steepness, _asin_slope(x))))


def _squared_angle_term(k: int) -> float:
    """Of t**k in acos(1 - t)**2 / t."""
    return 2 ** (k + 2) / ((k + 1) ** 2 * math.comb(2 * k + 2, k + 1))


@op()
def acos_squared(x: SafeNode) -> SafeNode:
    """acos(x)², whose slope at 1 is -2. Above 1 it follows that tangent; below -1 it is π²."""
    t = 1 - x
    # Near 1, the slope is 0 / 0 and its own slope cancels, so use the series.
    near_one = t < 0.5
    inside = xp.clamp(t, 0, 0.5)
    value = xp.where(near_one, t * xp.series(inside, _squared_angle_term, 0.5), 0)
    slope = -xp.series(inside, lambda k: (k + 1) * _squared_angle_term(k), 0.5)
    angle = acos(xp.clamp(x, -1, 0.75))
    return xp.with_slopes(
        xp.where(near_one, value, angle * angle),
        (x, xp.where(near_one, slope, -2 * angle * _asin_slope(xp.clamp(x, -1, 0.75)))),
    )


@op()
def atan(x: SafeNode) -> SafeNode:
    """The inverse tangent."""
    # 1 / (1 + x²), with both terms divided by |x| where that is above 1.
    size = abs(x)
    shrink = 1 / xp.maximum(size, 1)
    slope: SafeNode = xp.with_slopes(
        shrink / (shrink + size * xp.minimum(size, 1)),
        (x, lambda: -2 * slope * (xp.finite(x) * slope)),
    )
    return xp.with_slopes(xp.atan(x), (x, slope))


@op()
def atan2(y: SafeNode, x: SafeNode) -> SafeNode:
    """The angle of the point (x, y). The gradient at the origin is 0."""
    scale = xp.rescaling(xp.maximum(abs(x), abs(y)))
    a, b = xp.finite(x * scale), xp.finite(y * scale)
    squares = a * a + b * b
    squares = xp.where(squares == 0, math.inf, squares)
    # Half of an enlargement is undone before the division, so that the quotient cannot underflow.
    before = xp.maximum(xp.sqrt(scale), 1)
    after = scale / before
    by_y, by_x = a * before / squares * after, -b * before / squares * after
    along = xp.where((x == 0) | (y == 0), 0, -2 * by_y * by_x)
    across = ((b - a) / squares) * ((b + a) / squares) * scale * scale
    # On the cut no Hessian exists, and what stands for it must be finite.
    on_cut = (y == 0) & (x < 0)
    across = xp.where(on_cut, xp.maximum(across, -x.precision.largest_result), across)
    return xp.with_slopes(
        xp.atan2(y, x),
        (y, xp.steep(xp.with_slopes(by_y, (y, -along), (x, across)))),
        (x, xp.steep(xp.with_slopes(by_x, (y, across), (x, along)))),
    )


def sin_and_cos_pi(x: SafeNode) -> tuple[SafeNode, SafeNode]:
    """sin(πx) and cos(πx). The argument is reduced before it is multiplied, which is exact."""
    whole = xp.rint(x)
    part = x - whole
    half = whole * 0.5
    parity = 1 - 4 * abs(half - xp.rint(half))
    sine: SafeNode = xp.with_slopes(parity * xp.sin(math.pi * part), (x, lambda: math.pi * cosine))
    cosine: SafeNode = xp.with_slopes(
        parity * xp.sin(math.pi * (0.5 - abs(part))), (x, -math.pi * sine)
    )
    return sine, cosine


def _sinc_term(k: int) -> float:
    return (-(math.pi**2)) ** k / math.factorial(2 * k + 1)


@op()
def sinc(x: SafeNode) -> SafeNode:
    """sin(πx) / (πx), and 1 at 0."""
    sine, cosine = sin_and_cos_pi(xp.finite(x))
    ratio = sine * (1 / math.pi) / x
    # Below a half, cos(πx) - sinc(x) cancels, so use the series.
    near_zero = abs(x) < 0.5
    square = x * x
    small_slope = x * xp.series(square, lambda k: (2 * k + 2) * _sinc_term(k + 1), 0.25)
    value = xp.where(near_zero, xp.series(square, _sinc_term, 0.25), ratio)
    return xp.with_slopes(value, (x, xp.where(near_zero, small_slope, (cosine - ratio) / x)))
