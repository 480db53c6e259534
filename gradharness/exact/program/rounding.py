"""How far from the truth a plain evaluation in a dtype may land: a running error bound."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradharness.exact.arithmetic.exact import to_float
from gradharness.exact.arithmetic.towers import rounded_off
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitives import slope_by
from gradharness.floats import Format

_NEVER_ROUNDED = ("neg", "max", "select", "floor")


def size_of(run: Interpreter, node: Node) -> float:
    """For a run in mpmath."""
    return abs(to_float(rounded_off(run(node))[0]))


class RoundingErrors:
    """With one eps for each operation, to first order but in products. Underflow is not rounding.

    It works on one point or on arrays of them, as `size` and `is_exact` do.
    """

    def __init__(
        self,
        fmt: Format,
        size: Callable[[Node], Any],
        is_exact: Callable[[Node], bool],
        input_eps: float,
    ) -> None:
        self._eps, self._size, self._is_exact, self._input_eps = fmt.eps, size, is_exact, input_eps
        self._known: dict[Node, Any] = {}

    @classmethod
    def at_point(cls, run: Interpreter, fmt: Format, input_eps: float = 0) -> "RoundingErrors":
        def is_exact(node: Node) -> bool:
            x, error = rounded_off(run(node))
            # The graph writes 0.1 * x as x / 10, where an implementation has a rounded factor.
            by_literal = node.op == "div" and not node.args[1].variables
            return error is None and x[3] <= fmt.precision and not (by_literal and x[1])

        return cls(fmt, partial(size_of, run), is_exact, input_eps)

    def __call__(self, node: Node) -> Any:
        """NaN or infinite where float64 cannot hold it."""
        if node not in self._known:
            self._known[node] = self._bound(node)
        return self._known[node]

    def _bound(self, node: Node) -> Any:
        if node.op == "variable":
            return self._input_eps * self._eps * self._size(node)
        if node.op == "detach":
            return self(node.args[0])
        inherited: Any = 0.0
        for arg in dict.fromkeys(arg for arg in node.args if not arg.is_condition):
            # The branch that was not taken may have no value, and a root of 0 no slope.
            is_branch = node.op in ("max", "select")
            if is_branch and not np.any(self._size(slope_by(node, arg))):
                continue
            if (arg.variables or node.op != "pow") and np.any(error := self(arg)):
                slope = self._size(slope_by(node, arg))
                inherited = inherited + np.where(slope == 0, 0.0, slope * error)
        inherited = inherited + self._second_order(node)
        if node.op in _NEVER_ROUNDED or (not np.any(inherited) and self._is_exact(node)):
            return inherited
        return inherited + self._eps * self._size(node)

    def _second_order(self, node: Node) -> Any:
        """The square of a sum that cancels to 0 has no slope there, yet it is noise and not 0."""
        if node.op == "intpow":
            return np.power(self(node.args[0]), node.payload)
        if node.op == "mul" and np.any(left := self(node.args[0])):
            return left * self(node.args[1])
        return 0.0
