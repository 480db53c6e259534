"""Derivatives of graphs, forward and in reverse, both from one table of local slopes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import (
    CONDITIONS,
    Operand,
    SafeNode,
    apply,
    in_order,
    lift,
    rounded,
)

# A node that another depends on, and the linear map between their changes. The maps act entry by
# entry, so each is its own transpose.
Link = tuple[SafeNode, Callable[[SafeNode], SafeNode]]

# The operands that a factor of the result may be moved into.
_LINEAR_IN = {
    **dict.fromkeys(("stated", "stepwise", "steep", "neg", "mul"), (0,)),
    "where": (1, 2),
}


def times(change: SafeNode, slope: Operand) -> SafeNode:
    """A tangent or cotangent times a slope. Zero times anything is zero."""
    slope = rounded(slope, change.precision)
    while slope.op == "stated" and slope.operands[0].op == "constant":
        slope = slope.operands[0]
    if slope.op in ("stepwise", "steep") and change.constant is None:
        return _times_without_overflow(change, slope)
    if slope.op == "where" and [branch.constant for branch in slope.operands[1:]] == [1, 0]:
        return xp.where(slope.operands[0], change, 0)
    if change.constant not in (None, 0) or _is_finite(slope):
        return change * slope
    return apply("times", change, slope)


def _times_without_overflow(change: SafeNode, slope: SafeNode) -> SafeNode:
    plain, value = apply("times", change, slope), _step_by_step(change, slope.operands[-1])
    if slope.op == "steep":
        # At a pole the steps may come to 0 / 0.
        value = xp.where(xp.is_infinite(slope) & (abs(value) > 0), value, change * slope)
    return xp.with_slopes(xp.where(change == 0, 0, value), (plain, 1))


def _step_by_step(change: SafeNode, slope: SafeNode) -> SafeNode:
    """change × slope, starting from the leftmost factor or numerator."""

    @cache
    def product(node: SafeNode) -> SafeNode:
        if node.op == "div" and not node.exact:
            return change * node.operands[0] / node.operands[1]
        if node.op == "shortcut":  # its quick side is in range, and its factors may not be
            condition, quick, careful = node.operands
            return xp.shortcut(condition, change * quick, product(careful))
        if node.exact or node.op not in _LINEAR_IN:
            return change * node
        places = _LINEAR_IN[node.op]
        operands = [product(x) if i in places else x for i, x in enumerate(node.operands)]
        is_label = node.op in ("stated", "stepwise", "steep")
        return operands[0] if is_label else apply(node.op, *operands)

    return product(slope)


def _times_both(first: SafeNode, second: SafeNode) -> SafeNode:
    """A product of two changes, which is zero if either is."""
    if first.constant == 1 or second.constant == 1:
        return first * second
    return apply("times_both", first, second)


def _is_finite(node: SafeNode) -> bool:
    if node.op == "where":
        return all(map(_is_finite, node.operands[1:]))
    return node.op == "constant" and math.isfinite(node.detail)


def _share_of_largest(largest: SafeNode, v: SafeNode) -> SafeNode:
    tied = xp.indicator(v == largest)
    return tied / xp.sum(tied)


# Given the result and the operands, the slope by each operand. At a corner these take one side,
# the one that `x < 0` and its like take, so that a smooth function built of pieces stays smooth.
_SLOPES: dict[str, Callable[..., Sequence[Operand]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "neg": lambda y, a: (-1,),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "abs": lambda y, a: (xp.where(a < 0, -1, 1),),
    "maximum": lambda y, a, b: (xp.indicator(a >= b), xp.indicator(a < b)),
    "minimum": lambda y, a, b: (xp.indicator(a <= b), xp.indicator(a > b)),
    "copysign": lambda y, a, b: (xp.copysign(1, a) * xp.copysign(1, b),),
    "sqrt": lambda y, a: (0.5 / y,),
    "pow": lambda y, a, b: (b * xp.pow(a, b - 1), y * xp.log(abs(a))),
    "exp": lambda y, a: (y,),
    "exp2": lambda y, a: (y * math.log(2),),
    "expm1": lambda y, a: (xp.exp(a),),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "sin": lambda y, a: (xp.cos(a),),
    "cos": lambda y, a: (-xp.sin(a),),
    "tan": lambda y, a: (1 + y * y,),
    "atan": lambda y, a: (1 / (1 + a * a),),
    "atan2": lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "sum": lambda y, v: (1,),
    "spread": lambda y, a: (1,),
    "stepwise": lambda y, a: (1,),
    "steep": lambda y, a, asymptote: (1,),
    "amax": lambda y, v: (_share_of_largest(y, v),),
}
_FLAT = CONDITIONS | {"input", "constant", "narrow", "position"}
_FLAT |= {"sign", "floor", "rint", "power_of_two", "exponent"}


def _links(node: SafeNode) -> Iterator[Link]:
    if node.exact or node.op in _FLAT:
        return
    if node.op == "where":
        condition, chosen, other = node.operands
        yield chosen, lambda change: xp.where(condition, change, 0)
        yield other, lambda change: xp.where(condition, 0, change)
    elif node.op == "shortcut":
        yield node.operands[2], lambda change: change
    elif node.op in ("times", "times_both"):
        first, second = node.operands
        yield first, lambda change: (times if node.op == "times" else _times_both)(change, second)
        yield second, partial(_times_both, first)
    elif node.op == "stated":
        for source, slope in node.detail:
            yield source, partial(times, slope=slope() if callable(slope) else slope)
    elif node.op in _SLOPES:
        for source, slope in zip(node.operands, _SLOPES[node.op](node, *node.operands)):  # noqa: B905
            yield source, partial(times, slope=slope)
    else:
        raise NotImplementedError(f"{node.op} has no derivative here: state one with with_slopes")


def _shaped_like(node: SafeNode, change: SafeNode) -> SafeNode:
    if change.is_vector == node.is_vector:
        return change
    return apply("spread" if node.is_vector else "sum", change)


def total(terms: Sequence[SafeNode]) -> SafeNode | None:
    """Here None stands for a zero that is known while tracing."""
    return sum(terms[1:], terms[0]) if terms else None


def _linked(outputs: Sequence[SafeNode]) -> list[tuple[SafeNode, list[Link]]]:
    links: Any = cache(lambda node: list(_links(node)))
    nodes = in_order(outputs, lambda node: (source for source, _ in links(node)))
    return [(node, links(node)) for node in nodes]


def forward(
    outputs: Sequence[SafeNode], tangents: Mapping[SafeNode, SafeNode]
) -> list[SafeNode | None]:
    """The tangent of each output."""
    known = dict(tangents)
    for node, links in _linked(outputs):
        moving = [(known[source], link) for source, link in links if source in known]
        if node.op == "where" and len(moving) == 2:
            known[node] = _shaped_like(node, xp.where(node.operands[0], moving[0][0], moving[1][0]))
        elif (change := total([_shaped_like(node, link(t)) for t, link in moving])) is not None:
            known[node] = change
    return [known.get(output) for output in outputs]


def reverse(
    seeds: Sequence[tuple[SafeNode, SafeNode]], inputs: Sequence[SafeNode]
) -> list[SafeNode | None]:
    """The cotangent of each input, given pairs of an output and its cotangent."""
    terms: dict[SafeNode, list[SafeNode]] = {}
    for output, seed in seeds:
        terms.setdefault(output, []).append(seed)
    for node, links in reversed(_linked(list(terms))):
        if (cotangent := total(terms.get(node, []))) is not None:
            for source, link in links:
                terms.setdefault(source, []).append(_shaped_like(source, link(cotangent)))
    return [total(terms.get(node, [])) for node in inputs]


def partials(outputs: Sequence[SafeNode], by: SafeNode) -> list[SafeNode | None]:
    """The derivative of each output by one input that is not a vector."""
    return forward(outputs, {by: rounded(lift(1), by.precision)})
