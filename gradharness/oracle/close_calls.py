"""Points at which only exact arithmetic can tell the side of an edge.

A number is compared with an edge exactly, but a length has to be computed first. Within its
rounding error of a guard, an implementation may rightly take either side.
"""

import numpy as np

from gradharness.arithmetic.bounded import NoValue
from gradharness.arithmetic.exact import escalate, exact_point
from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.expr.interpreter import Interpreter
from gradharness.floats import Floats, Format
from gradharness.program.locate import walls
from gradharness.program.model import Program

_NUDGE = 4  # in eps; the length of a vector is computed to about 2


def _is_rounded(node: Node) -> bool:
    return any(n.op in ("add", "mul") and n.variables.bit_count() > 1 for n in g.walk([node]))


class CloseCalls:
    def __init__(self, program: Program, fmt: Format) -> None:
        nodes = g.walk(() if program.args.entrywise else walls(program))
        self._tests = [n for n in nodes if n.op in ("compare", "max") and _is_rounded(n)]
        own = np.zeros((len(program.args.spaces), program.n))
        for row, (name, columns) in enumerate(program.args.columns.items()):
            own[row, columns] = not program.args.spaces[name].curved
        # Each argument grows or shrinks alone, and all of them together.
        moving = np.unique([*own, own.sum(axis=0)], axis=0)
        self._factors = 1 + _NUDGE * fmt.eps * np.concatenate([moving, -moving])
        self._known: dict[bytes, Floats] = {}

    def across(self, points: Floats) -> Floats:
        """For each point a neighbour on the other side of such an edge, or NaN if there is none."""
        if not self._tests:
            return np.full_like(points, np.nan)
        for point in points:
            if point.tobytes() not in self._known:
                self._known[point.tobytes()] = self._neighbour(point)
        return np.array([self._known[point.tobytes()] for point in points]).reshape(points.shape)

    def _neighbour(self, point: Floats) -> Floats:
        with np.errstate(over="ignore"):
            nudged = point * self._factors
        try:
            own = self._sides(point)
            for other in nudged[np.isfinite(nudged).all(axis=1)]:
                # On an edge itself, the program says what is admissible.
                if any(a and b and a != b for a, b in zip(own, self._sides(other), strict=True)):
                    return other
        except NoValue:
            pass
        return np.full_like(point, np.nan)

    def _sides(self, point: Floats) -> list[int]:
        def attempt(evaluate: Interpreter) -> list[int]:
            for test in self._tests:
                evaluate(test)
            return [evaluate.ways[test] for test in self._tests]

        return escalate(exact_point(point.tolist()), attempt)
