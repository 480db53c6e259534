"""An op as a graph of scalars, run and differentiated in mpmath, whose range has no end."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from mpmath import mpf

from gradharness.exact.arithmetic.plain import Plain, is_finite
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.primitives import slope_by

Numbers = np.ndarray  # of `mpf`, or of any dtype where they are given


class ScalarKernel:
    def __init__(self, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        """The graph reaches from the outputs' nodes down to the inputs'. None is one not used."""
        self.inputs, self.outputs = inputs, outputs

    def evaluation(self, inputs: Sequence[Numbers]) -> Interpreter:
        run = Interpreter(Plain(mpf), ())
        for nodes, numbers in zip(self.inputs, inputs, strict=True):
            if nodes is not None:
                pairs = zip(nodes.flat, numbers.flat, strict=True)
                run.known |= {node: _exact(node, x) for node, x in pairs if node.variables}
        return run

    def run(self, inputs: Sequence[Numbers]) -> list[Numbers]:
        run = self.evaluation(inputs)
        return [_array([mpf(run(node)) for node in x.flat], x.shape) for x in self.outputs]

    def pull(
        self,
        inputs: Sequence[Numbers],
        cotangents: Sequence[Numbers | None],
        drops_zeros: bool = True,
        as_sizes: bool = False,
    ) -> list[Numbers | None]:
        """Unless it `drops_zeros`, a cotangent of 0 times an infinite slope is NaN.

        `as_sizes` gives what the vjp would be if none of its terms cancelled.
        """
        run, sums = self.evaluation(inputs), dict[Node, Any]()
        for nodes, given in zip(self.outputs, cotangents, strict=True):
            for node, x in () if given is None else zip(nodes.flat, given.flat, strict=True):
                sums[node] = sums.get(node, 0) + (
                    abs(_exact(node, x)) if as_sizes else _exact(node, x)
                )
        for node in self.own_nodes:
            if node not in sums or (drops_zeros and sums[node] == 0):
                continue
            for arg in dict.fromkeys(node.args[1:] if node.op == "detach" else node.args):
                if arg.variables and not arg.is_condition:
                    slope = run(slope_by(node, arg))
                    # The branch that was not taken gets a plain zero, whatever comes down.
                    is_cut = node.op in ("select", "max") and slope == 0
                    share = mpf(0) if is_cut else sums[node] * (abs(slope) if as_sizes else slope)
                    sums[arg] = sums.get(arg, 0) + share
        return [
            x if x is None else _array([sums.pop(node, mpf(0)) for node in x.flat], x.shape)
            for x in self.inputs
        ]

    def tied(self, inputs: Sequence[Numbers]) -> list[np.ndarray]:
        """The entries of each result that lie between two pieces of the op."""
        run, is_tied = self.evaluation(inputs), dict[Node, bool]()
        for node in reversed(self.own_nodes):
            run(node)
            is_tied[node] = run.sides.get(node) == 0 or any(map(is_tied.get, node.args))
        return [_array([*map(is_tied.get, x.flat)], x.shape).astype(bool) for x in self.outputs]

    @cached_property
    def own_nodes(self) -> list[Node]:
        """Those above the inputs, each before its arguments."""
        seen = {node for nodes in self.inputs if nodes is not None for node in nodes.flat}
        pending, found = [node for nodes in self.outputs for node in nodes.flat], []
        while pending:
            if (node := pending.pop()) not in seen and node.variables:
                seen.add(node)
                found.append(node)
                pending += node.args
        return sorted(found, key=lambda node: -node.depth)


def are_finite(numbers: Numbers) -> np.ndarray:
    return _array([*map(is_finite, numbers.flat)], numbers.shape).astype(bool)


def _exact(node: Node, number: Any) -> Any:
    if node.is_condition:
        return int(number)
    return number if isinstance(number, mpf) else mpf(float(number))


def _array(entries: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.array(entries, object).reshape(shape)
