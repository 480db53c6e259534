"""Euclidean lengths, right at zero and wherever the squares would overflow or underflow."""

import math

from gradharness.safe._formulas.geometry_parts import polar
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node
from gradharness.safe._graph.registry import ANY, op


@op(v=ANY)
def norm(v: Node) -> Node:
    """The Euclidean length of a vector. The gradient at the zero vector is 0."""
    root, scale, direction = polar(v)
    return xp.with_slopes(root / scale, (v, direction))


@op()
def hypot(x: Node, y: Node) -> Node:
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
