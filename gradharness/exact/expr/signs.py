"""The sign that a node has at every input, as far as its form shows."""

from functools import lru_cache

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import ZERO, Node


@lru_cache(maxsize=1 << 15)
def is_positive(a: Node) -> bool:
    if a.op == "add":
        return all(map(is_never_negative, a.args)) and any(map(is_positive, a.args))
    if a.op in ("mul", "div", "sqrt", "max"):
        return (any if a.op == "max" else all)(map(is_positive, a.args))
    return a.op in ("exp", "cosh") or (a.op == "constant" and a.payload > 0)


@lru_cache(maxsize=1 << 15)
def is_never_negative(a: Node) -> bool:
    if a.op in ("add", "mul", "div"):
        return all(map(is_never_negative, a.args)) or (a.op == "mul" and len(set(a.args)) == 1)
    if a.op == "max":
        return any(map(is_never_negative, a.args)) or a.args[0] is g.neg(a.args[1])
    is_square = a.op == "intpow" and a.payload % 2 == 0
    return is_square or a is ZERO or a.op == "sqrt" or is_positive(a)
