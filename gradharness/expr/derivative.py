"""Symbolic differentiation, by the slopes in the table of primitives."""

from gradharness.errors import UsageError
from gradharness.expr.graph import ZERO, Node
from gradharness.expr.primitives import PRIMITIVES


class Differentiator:
    """Derivatives by one variable, remembered so that shared nodes stay shared."""

    def __init__(self, index: int) -> None:
        self._bit = 1 << index
        self._known: dict[Node, Node] = {}

    def of(self, node: Node) -> Node:
        if not node.variables & self._bit:
            return ZERO
        if node not in self._known:
            derivative = PRIMITIVES[node.op].derivative
            if derivative is None:
                raise UsageError(f"{node.op} cannot be differentiated that often")
            self._known[node] = derivative(self.of, node)
        return self._known[node]
