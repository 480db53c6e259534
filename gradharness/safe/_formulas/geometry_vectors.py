"""Norms, directions and distances of vectors of any length."""

from gradharness.safe._formulas.geometry_parts import (
    Polar,
    polar,
    polar_of_scaled,
    scaled_difference,
)
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node, Operand, lift
from gradharness.safe._graph.registry import ANY, op


def _sizes(v: Node) -> Node:
    return xp.with_slopes(abs(v), (v, xp.sign(v)))


@op(v=ANY)
def norm_l1(v: Node) -> Node:
    """The sum of the entries' sizes. The gradient by a zero entry is 0."""
    return xp.sum(_sizes(v))


@op(v=ANY)
def norm_inf(v: Node) -> Node:
    """The largest size of an entry. Ties share the gradient equally; at the zero vector it is 0."""
    return xp.amax(_sizes(v))


def _is_guarded(parts: Polar, eps: Operand) -> Node:
    return lift(False) if lift(eps).constant == 0 else parts.root / parts.scale < eps


@op(v=ANY)
def normalize(v: Node, *, eps: Operand = 0.0) -> Node:
    """v / max(|v|, eps). Without a guard, the zero vector gives 0 and has the Jacobian 0."""
    parts = polar(v)
    return xp.where(_is_guarded(parts, eps), v / eps, parts.direction)


@op(a=ANY, b=ANY)
def distance(a: Node, b: Node) -> Node:
    """The Euclidean distance between two points. The gradient at equal points is 0."""
    root, scale, direction = polar_of_scaled(*scaled_difference(a, b))
    return xp.with_slopes(root / scale, (a, direction), (b, -direction))


@op(a=ANY, b=ANY)
def cosine_similarity(a: Node, b: Node, *, eps: Operand = 0.0) -> Node:
    """a·b / (max(|a|, eps) max(|b|, eps)). Without a guard, a zero vector gives 0, gradient 0."""
    first, second = polar(a), polar(b)
    short_a, short_b = _is_guarded(first, eps), _is_guarded(second, eps)
    u, w = xp.where(short_a, a / eps, first.direction), xp.where(short_b, b / eps, second.direction)
    cosine = xp.sum(u * w)
    undefined = (first.is_zero & ~short_a) | (second.is_zero & ~short_b)
    by_a = xp.where(short_a, w / eps, first.over_length(w - cosine * u))
    by_b = xp.where(short_b, u / eps, second.over_length(u - cosine * w))
    return xp.with_slopes(
        xp.clamp(cosine, -1, 1),
        (a, xp.flat_at(undefined, by_a)),
        (b, xp.flat_at(undefined, by_b)),
    )
