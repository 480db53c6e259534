"""Where a point lies: on which declared edges, and on which smooth piece."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from gradharness.exact.arithmetic.bounded import NotReal, Singular, is_infinite
from gradharness.exact.arithmetic.exact import Point, escalate
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.program.model import Edge, Program


def _test(evaluate: Interpreter, condition: Node) -> bool:
    """A condition that has no meaning at the point does not hold there."""
    try:
        return bool(evaluate(condition))
    except (Singular, NotReal):
        return False


def is_finite(point: Point) -> bool:
    return not any(is_infinite(x) for x, _ in point)


def edges_at(program: Program, point: Point) -> list[Edge] | None:
    """The declared edges that match, in order; None outside the stated domain.

    At an infinite input they count only if one of them states the limit there.
    """
    finite = is_finite(point)

    def attempt(evaluate: Interpreter) -> list[Edge] | None:
        if finite and not _test(evaluate, program.domain):
            return None
        edges = [edge for edge in program.edges if _test(evaluate, edge.at)]
        if finite:
            return [edge for edge in edges if edge.kind != "at_infinity"]
        return edges if any(edge.kind == "at_infinity" for edge in edges) else []

    return escalate(point, attempt)


def owners_of(program: Program, edges: list[Edge]) -> tuple[Edge | None, ...]:
    """For each column, the first of the matching edges that concerns it."""
    return tuple(next((e for e in edges if c in e.columns), None) for c in range(program.n))


@lru_cache(maxsize=256)
def walls(program: Program) -> tuple[Node, ...]:
    """The nodes whose branches part one smooth piece from the next."""
    found = [program.domain]
    found += [e.at for e in program.edges if e.kind not in ("removable", "at_infinity")]
    for node in g.walk(program.formulas.nodes(0)):
        if node.op in ("max", "floor"):
            found.append(node)
        elif node.op == "select":
            found.append(node.args[0])
    return tuple(dict.fromkeys(node for node in found if node.variables))


def tested_pairs(roots: Iterable[Node]) -> list[tuple[Node, ...]]:
    """The two finite sides of each comparison and clamp under the roots."""
    tests = [n for n in g.walk(roots) if n.op in ("compare", "max") and len(n.args) == 2]
    return [n.args for n in tests if all(side.op != "infinity" for side in n.args)]


def crossings_from(
    program: Program, centre: Point, may_leave_edge: bool
) -> Callable[[Point], set[Node]]:
    """The tests that go another way at a point. If it may leave an edge, ties do not count."""

    def branches(evaluate: Interpreter) -> dict[Node, Any]:
        for wall in walls(program):
            _test(evaluate, wall)
        return evaluate.sides

    own = escalate(centre, branches)

    def crossings(point: Point) -> set[Node]:
        other = escalate(point, branches)
        return {
            node
            for node, way in own.items()
            if other.get(node, way) != way and not (may_leave_edge and way == 0)
        }

    return crossings


def results_apart_from(program: Program, tests: set[Node]) -> list[bool]:
    """For each result, whether none of these tests bears on it."""
    shared = [program.domain, *(edge.at for edge in program.edges)]
    return [tests.isdisjoint(g.walk([value, *shared])) for value in program.formulas.nodes(0)]
