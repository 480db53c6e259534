"""What the vector formulas share: directions, differences and exponents that keep their range."""

import math
from typing import NamedTuple

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node


class Polar(NamedTuple):
    """A vector as root / scale × direction. Its length itself may be out of range."""

    root: Node
    scale: Node
    direction: Node  # zero for the zero vector

    @property
    def is_zero(self) -> Node:
        return self.root == 0

    def over_length(self, x: Node) -> Node:
        """x / length, and 0 for the zero vector."""
        return xp.where(self.is_zero, 0, x / self.root * self.scale)


def polar_of_scaled(scaled: Node, scale: Node) -> Polar:
    root = xp.with_slopes(xp.sqrt(xp.sum(scaled * scaled)), (scaled, lambda: direction))
    divisor = xp.where(root == 0, math.inf, root)
    # A change is projected between the two factors of 1 / length. Forward and in reverse, only
    # the last step can then overflow, and no infinity is subtracted from another.
    sideways = xp.with_slopes(scaled, (scaled, 1), (root, lambda: -direction))
    direction: Node = xp.with_slopes(scaled / divisor, (sideways, 1 / divisor))
    return Polar(root, scale, direction)


def polar(v: Node) -> Polar:
    scale = xp.rescaling(xp.amax(abs(v)))
    return polar_of_scaled(v * scale, scale)


def scaled_difference(a: Node, b: Node) -> tuple[Node, Node]:
    """(a - b) × scale, and the scale. It is right even where a - b overflows or is flushed."""
    scale = xp.rescaling(xp.amax(abs(a - b)))
    # Equal entries may be too large to enlarge.
    value = xp.where((a == b) & (scale > 1), 0, a * scale - b * scale)
    return xp.with_slopes(value, (a, scale), (b, -scale)), scale


def length_of(v: Node) -> Node:
    """How many entries a vector has."""
    return xp.sum(xp.indicator(v == v))


def only(condition: Node) -> Node:
    """The condition, in vectors where it holds for just one entry."""
    return condition & (xp.sum(xp.indicator(condition)) == 1)


def ldexp(x: Node, exponent: Node) -> Node:
    """x × 2**exponent, in two steps since the power alone may be out of range."""
    limit = 2 * x.precision.max_exponent - 2
    whole = xp.clamp(exponent, -limit, limit)
    half = xp.floor(whole / 2)
    return x * xp.exp2(half) * xp.exp2(whole - half)


def frexp(x: Node) -> tuple[Node, Node]:
    """A mantissa between 0.59 and 1.19 in size, and its exponent. Zero has the exponent 0."""
    exponent = xp.where(x == 0, 0, xp.rint(xp.log2(abs(x)) + 0.25))
    return ldexp(xp.detach(x), -exponent), exponent
