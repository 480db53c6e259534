"""Euclidean lengths, right at zero and wherever the squares would overflow or underflow."""

import math

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node
from gradharness.safe._graph.registry import ANY, op


def _nonzero(root: Node) -> Node:
    """To divide by: at the origin the quotient and its derivatives are zero."""
    return xp.where(root == 0, math.inf, root)


def length_and_direction(v: Node) -> tuple[Node, Node]:
    """Of a vector of any length. The zero vector has the direction zero."""
    scale = xp.rescaling(xp.amax(abs(v)))
    scaled = v * scale
    root = xp.with_slopes(xp.sqrt(xp.sum(scaled * scaled)), (scaled, lambda: direction))
    direction: Node = scaled / _nonzero(root)
    return xp.with_slopes(root / scale, (v, direction)), direction


@op(v=ANY)
def norm(v: Node) -> Node:
    """The Euclidean length of a vector. The gradient at the zero vector is 0."""
    return length_and_direction(v)[0]


@op()
def hypot(x: Node, y: Node) -> Node:
    """sqrt(x² + y²). The gradient at the origin is 0."""
    scale = xp.rescaling(xp.maximum(abs(x), abs(y)))
    a, b = x * scale, y * scale
    root = xp.sqrt(a * a + b * b)
    divisor = _nonzero(root)
    cosine, sine = a / divisor, b / divisor
    across = -(cosine * scale) * (sine / divisor)
    return xp.with_slopes(
        root / scale,
        (x, xp.with_slopes(cosine, (x, (sine * scale) * (sine / divisor)), (y, across))),
        (y, xp.with_slopes(sine, (x, across), (y, (cosine * scale) * (cosine / divisor)))),
    )
