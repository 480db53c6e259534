"""The points along a ray where a program's conditions change, or its angles come round."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gradharness.exact.arithmetic import bounded
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath, try_condition
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitive import Course
from gradharness.exact.expr.primitives import calls
from gradharness.exact.program.locate import tested_pairs
from gradharness.exact.program.model import Program
from gradharness.floats import Floats, Format

_MAX_WATCHED = 24
_MAX_MARKS = 6


def tested(roots: Sequence[Node]) -> list[Node]:
    """The differences whose signs decide the conditions and clamps under the roots."""
    return list(dict.fromkeys(g.sub(a, b) for a, b in tested_pairs(roots)))


def periodic(program: Program) -> list[Node]:
    return calls(program.formulas.nodes(0), Course.PERIODIC)


def satisfying(condition: Node, points: Floats) -> Floats:
    finite = points[np.isfinite(points).all(axis=1)]
    return finite[[bool(try_condition(condition, point)) for point in finite.tolist()]]


@dataclass(frozen=True)
class Ray:
    """The points `origin + size × direction`, with each argument put back on its space."""

    program: Program
    fmt: Format
    origin: Floats
    direction: Floats

    def at(self, sizes: ArrayLike) -> Floats:
        return self.program.args.project(self.origin + np.reshape(sizes, (-1, 1)) * self.direction)

    def crossings(self, nodes: Sequence[Node], scan: ArrayLike) -> Floats:
        """The sizes, between those of the scan, at which a node changes sign; nearest 1 first."""
        moving = sum(1 << int(column) for column in np.flatnonzero(self.direction))
        if not self.program.args.curved:
            nodes = [node for node in nodes if node.variables & moving]
        evaluators: dict[int, Interpreter] = {}

        def sign(node: Node, rank: int) -> int | None:
            if rank not in evaluators:
                point = self.at(self.fmt.unrank(rank))[0]
                evaluators[rank] = in_mpmath(exact_point(point.tolist()))
            try:
                return bounded.sign(evaluators[rank](node))
            except (bounded.NoValue, RecursionError):
                return None

        ranks, gaps = np.unique(self.fmt.rank(scan)).tolist(), []
        for node in nodes[:_MAX_WATCHED]:
            known = [(rank, s) for rank in ranks if (s := sign(node, rank))]
            gaps += [(node, *a, b[0]) for a, b in itertools.pairwise(known) if a[1] != b[1]]
        one = int(self.fmt.rank(1.0))
        found: list[int] = []
        for node, low, side, high in sorted(gaps, key=lambda gap: abs(gap[1] - one)):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if sign(node, middle) == side else (low, middle)
            if high not in found and len(found) < _MAX_MARKS:
                found.append(high)
        return self.fmt.unrank(np.array(found, np.int64))

    def edges(self, nodes: Sequence[Node]) -> Floats:
        """Where a condition changes. The scan holds the numbers that the conditions name."""
        fmt = self.fmt
        stated = [fmt.round_exact(abs(n.payload)) for n in g.walk(nodes) if n.op == "constant"]
        scan = fmt.round([fmt.smallest_normal, 2**-8, 0.3, 0.7, 1.1, 3, 2**8, fmt.largest, *stated])
        return self.crossings(nodes, scan[(scan > 0) & np.isfinite(scan)])
