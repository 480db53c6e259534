"""Tests of whether a computed result is finite.

A function that raises on such a test reports its own fault, and does not reject its input. So the
test must not end the domain. It is marked in the graph, where a like test of an input is not.
"""

from collections.abc import Sequence

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.rewrite import rewritten


def marked(is_bad: Node, result: Node) -> Node:
    """The mark is a conjunction with truth, which nothing else leaves in a graph."""
    is_computed = any(x.op not in ("variable", "neg", "max") for x in g.walk([result]))
    return g.make("and", is_bad, g.TRUE) if is_bad.variables and is_computed else is_bad


def if_finite(test: Node) -> Node:
    """What a condition comes to where all the results that it tests are finite."""
    marks = _marks([test])
    return rewritten([test], dict.fromkeys(marks, g.FALSE))[0] if marks else test


def unmarked(nodes: Sequence[Node]) -> list[Node]:
    marks = _marks(nodes)
    return list(rewritten(nodes, {mark: mark.args[0] for mark in marks}) if marks else nodes)


def _marks(roots: Sequence[Node]) -> list[Node]:
    return [node for node in g.walk(roots) if node.op == "and" and node.args[1] is g.TRUE]
