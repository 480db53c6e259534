"""Edges that millions of inputs share, such as every whole number, need not go one by one."""

from gradharness.spec.problem import LoweredEdge, Problem


def _finite_edges(problem: Problem) -> list[LoweredEdge]:
    return [edge for edge in problem.edges if edge.edge.kind != "at_infinity"]


def is_uniform(problem: Problem, edge: LoweredEdge, order: int) -> bool:
    """Whether the oracle makes the same claim, with the same numbers, at all of its points."""
    kind = edge.edge.kind
    if order == 0:
        varies = edge.edge.value and edge.formulas.nodes(0)[0].variables
        return kind == "pole" and not varies and len(_finite_edges(problem)) == 1
    if kind == "removable":
        return False
    if order == 2 or kind not in ("kink", "jump"):
        return True  # no one number is right
    nodes = [*edge.formulas.nodes(1), *(node for corner in edge.corners for node in corner)]
    return not edge.admissible and not any(node.variables for node in nodes)


def follows_formula(problem: Problem, edge: LoweredEdge, order: int) -> bool:
    """Whether the truth on the edge is what the op's own formula gives there."""
    stated = any(each.edge.value for each in _finite_edges(problem))
    return order == 0 and edge.edge.kind == "jump" and not stated
