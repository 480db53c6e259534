"""One path at one point, rounded after each step as a framework would, and noting where each
infinity and NaN is born."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from mpmath import mpf

from gradharness.arithmetic.plain import Plain, is_finite
from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.expr.interpreter import Interpreter
from gradharness.expr.library import Array
from gradharness.expr.primitives import slope_by
from gradharness.floats import Floats
from gradharness.trace.path import Path, Rule, Step

Replayed = tuple[list[Floats], list[Floats]]


class Simulation(Interpreter):
    def __init__(self, path: Path, point: Floats, rounds: bool = True) -> None:
        super().__init__(Plain(mpf), [mpf(x) for x in point.tolist()])
        self._path, self._rounds = path, rounds
        self._outputs = {
            node: (step, (index, place))
            for step in reversed(path.steps)
            for index, array in enumerate(step.outputs)
            for place, node in np.ndenumerate(array)
            if node.variables and not node.is_condition
        }
        self.unrounded: dict[Node, Any] = {}
        self.replayed = cache(self._replay)

    def __call__(self, node: Node) -> Any:
        is_new = node not in self.known
        result = super().__call__(node)
        if is_new and node.args and node in self._outputs:
            step, where = self._outputs[node]
            if math.isnan(result) and step.is_compound:
                result = self._as_the_op_has_it(node, step, *where)
            self.unrounded[node] = result
            if self._rounds and step.fmt:
                result = mpf(float(step.fmt.round(float(result))))
            self.known[node] = result
        return result

    def _as_the_op_has_it(self, node: Node, step: Step, index: int, place: Any) -> Any:
        if step.replay:
            replayed = self.replayed(step)
            return mpf(replayed[0][index][place] if replayed else math.nan)
        if not all(np.isfinite(self.numbers(x)).all() for x in step.inputs):
            return mpf(math.nan)
        beside = [
            x + mpf(k + 2) ** 0.5 * (abs(x) or 1e-30) / 2**45 for k, x in enumerate(self.point)
        ]
        return Interpreter(self.arithmetic, beside)(node)

    def _replay(self, step: Step) -> Replayed | None:
        with suppress(Exception):  # an op that cannot run alone gives no evidence
            return step.replay and step.replay([*map(self.numbers, step.inputs)], step.cotangents())
        return None

    def _is_guarded(self, node: Node) -> bool:
        """Whether the real op keeps its gradient finite where its formula does not."""
        step = self._path.owners.get(node)
        if step is None or step.rule is Rule.UNUSED:
            return True
        replayed = self.replayed(step) if step.is_compound else None
        return replayed is not None and all(np.isfinite(x).all() for x in replayed[1])

    def numbers(self, array: Array) -> Floats:
        return np.array([float(self(node)) for node in array.flat]).reshape(array.shape)

    def birth(self, node: Node) -> Node:
        """Where a value stopped being finite. A mask or an infinite constant is never at fault."""
        while True:
            taken = (
                [node.args[1 if self(node.args[0]) else 2]] if node.op == "select" else node.args
            )
            causes = [x for x in taken if not x.is_condition and not is_finite(self(x))]
            causes = [x for x in causes if math.isnan(self(x)) or not self._is_mask(x)]
            if not causes:
                return node
            node = max(causes, key=lambda x: math.isnan(self(x)))

    def _is_mask(self, node: Node) -> bool:
        """Or what comes of one, such as its log-probability."""
        infinite = (x for x in g.walk([node]) if not x.args and not x.is_condition)
        return any(abs(self(x)) == math.inf for x in infinite)

    def pull_back(self, root: Node) -> tuple[dict[Node, Any], dict[Node, Node]]:
        """Each node's cotangent and, if that is not finite, the node where it stopped being so."""
        cotangents, births = {root: mpf(1)}, dict[Node, Node]()
        for node in sorted(g.walk([root]), key=lambda node: -node.depth):
            if node not in cotangents:
                continue
            for arg in dict.fromkeys(node.args[1:] if node.op == "detach" else node.args):
                if arg.is_condition or not arg.variables:
                    continue
                slope = self(slope_by(node, arg))
                # The branch that was not taken gets a plain zero, whatever comes down.
                is_cut = node.op in ("select", "max") and slope == 0
                share = mpf(0) if is_cut else cotangents[node] * slope
                if abs(share) > self._path.fmt.largest:
                    share *= math.inf
                if not is_finite(share) and node not in births and self._is_guarded(node):
                    share = mpf(0)
                if not is_finite(share):
                    births.setdefault(arg, births.get(node) or self._cause_of_slope(node))
                cotangents[arg] = cotangents.get(arg, 0) + share
        return cotangents, births

    def _cause_of_slope(self, node: Node) -> Node:
        return node if is_finite(self(node)) else self.birth(node)
