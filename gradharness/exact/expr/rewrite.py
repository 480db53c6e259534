"""A graph with some of its nodes replaced, and its constants folded again."""

from collections.abc import Callable, Mapping, Sequence

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node

_FOLDING: dict[str, Callable[..., Node]] = {
    "neg": g.neg,
    "add": g.add,
    "mul": g.mul,
    "div": g.div,
    "pow": g.power,
    "max": g.maximum,
    "floor": g.floor,
    "select": g.select,
    "detach": g.detach,
    "and": g.both,
    "or": g.either,
    "not": g.negate,
}


def rewritten(values: Sequence[Node], replacements: Mapping[Node, Node]) -> tuple[Node, ...]:
    """For the graphs of values, not of derivatives. What replaces a node is rewritten too."""
    known: dict[Node, Node] = {}

    def visit(node: Node) -> Node:
        if node not in known:
            other = replacements.get(node, node)
            known[node] = _rebuilt(node, *map(visit, node.args)) if other is node else visit(other)
        return known[node]

    return tuple(map(visit, values))


def _rebuilt(node: Node, *args: Node) -> Node:
    if args == node.args:
        return node
    # Once `max(v)` is decided, one entry is compared with itself, or subtracted from itself.
    if node.op == "compare":
        return g.compare(node.payload, *((g.ZERO, g.ZERO) if args[0] is args[1] else args))
    if node.op == "add" and args[0].variables and args[0] is g.neg(args[1]):
        return g.ZERO
    if node.op == "intpow":
        return g.power(args[0], g.constant(node.payload))
    if node.op in _FOLDING:
        return _FOLDING[node.op](*args)
    return g.make(node.op, *args, payload=node.payload)
