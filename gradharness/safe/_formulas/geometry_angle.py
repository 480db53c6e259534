"""The angle between two vectors, with all its digits however nearly parallel they are."""

import math

from gradharness.safe._formulas.geometry_vectors import frexp, ldexp, length_of, polar
from gradharness.safe._formulas.wide import NO_EXPONENT, exact_product
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import ANY, op


def _term(pivot: SafeNode, v: SafeNode) -> tuple[SafeNode, SafeNode, SafeNode]:
    """pivot × v as two mantissas to add, and their exponent."""
    (x, x_exponent), (y, y_exponent) = frexp(pivot), frexp(v)
    exponent = xp.where((x == 0) | (y == 0), NO_EXPONENT, x_exponent + y_exponent)
    return *exact_product(x, y), exponent


def _elimination(a: SafeNode, b: SafeNode) -> tuple[SafeNode, SafeNode]:
    """b less the multiple of a that clears the place of a's largest entry, with an exponent.

    It is exactly zero for parallel vectors, and otherwise at a wide angle to a.
    """
    pivot = xp.amax(abs(a))
    partner = xp.amax(xp.where(abs(a) == pivot, b * xp.sign(a), -math.inf))
    (p, p_rest, p_exponent), (q, q_rest, q_exponent) = _term(pivot, b), _term(partner, a)
    exponents = xp.maximum(p_exponent, q_exponent)
    p_weight, q_weight = (
        xp.power_of_two(p_exponent - exponents),
        xp.power_of_two(q_exponent - exponents),
    )
    minors = (p * p_weight - q * q_weight) + (p_rest * p_weight - q_rest * q_weight)
    common = xp.amax(xp.where(minors == 0, NO_EXPONENT, exponents))
    mantissa, exponent = frexp(pivot)
    return xp.detach(ldexp(minors, exponents - common) / mantissa), xp.detach(common - exponent)


@op(a=ANY, b=ANY)
def angle_between(a: SafeNode, b: SafeNode) -> SafeNode:
    """The angle between two vectors, from 0 to π.

    The gradient is 0 where they are parallel or opposite. With a zero vector the angle is 0 too.
    """
    first, second = polar(a), polar(b)
    u, w = first.direction, second.direction
    remainder, exponent = _elimination(a, b)
    across = polar(remainder - u * xp.sum(u * remainder))
    undefined = first.is_zero | second.is_zero
    flat = undefined | across.is_zero

    shift = xp.rint(xp.log2(second.scale) - xp.log2(across.scale))
    height, height_exponent = frexp(across.root / second.root)
    sine_value = ldexp(height, height_exponent + exponent + shift)
    cosine_value = xp.sum(u * w)
    # With a zero vector the cosine is 0, unless there is a NaN to pass on.
    angle = xp.with_slopes(
        xp.where(undefined, abs(cosine_value), xp.atan2(sine_value, cosine_value)),
        (a, lambda: xp.steep(xp.where(flat, 0, first.over_length(-normal)))),
        (b, lambda: xp.steep(xp.where(flat, 0, second.over_length(cosine * normal - sine * u)))),
    )
    sine: SafeNode = xp.with_slopes(sine_value, (angle, lambda: cosine))
    cosine: SafeNode = xp.with_slopes(cosine_value, (angle, -sine))

    # The unit normal to a, towards b, turns with a and tilts as either leaves their plane.
    parting = xp.with_slopes(w, (w, 1), (u, -cosine))
    along_a = xp.with_slopes(cosine_value, (parting, u))
    along_normal = xp.with_slopes(cosine_value, (parting, lambda: normal))
    leaving = xp.with_slopes(w, (parting, 1), (along_a, -u), (along_normal, lambda: -normal))
    turning = xp.with_slopes(cosine_value, (u, lambda: normal))
    # In two dimensions nothing leaves the plane, and 1 / sine would only magnify rounding errors.
    tilt = xp.where(flat | (length_of(a) < 3), 0, 1 / sine)
    normal: SafeNode = xp.with_slopes(across.direction, (leaving, tilt), (turning, -u))
    return angle


@op(p=ANY, q=ANY)
def rotation_distance(p: SafeNode, q: SafeNode) -> SafeNode:
    """The angle of the turn between two quaternions. The gradient at equal rotations is 0."""
    return 2 * angle_between(p, xp.where(xp.sum(p * q) < 0, -q, q))
