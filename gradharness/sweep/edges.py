"""Edges that millions of inputs share, such as every whole number, need not go one by one."""

from gradharness.program.model import Edge, Program


def _finite_edges(program: Program) -> list[Edge]:
    return [edge for edge in program.edges if edge.kind != "at_infinity"]


def is_uniform(program: Program, edge: Edge, order: int) -> bool:
    """Whether the oracle makes the same claim, with the same numbers, at all of its points."""
    kind = edge.kind
    if order == 0:
        varies = edge.states_value and edge.formulas.nodes(0)[0].variables
        return kind == "pole" and not varies and len(_finite_edges(program)) == 1
    if kind == "removable":
        return False
    if order == 2 or kind not in ("kink", "jump"):
        return True  # no one number is right
    nodes = [*edge.formulas.nodes(1), *(node for corner in edge.corners for node in corner)]
    return not edge.admissible and not any(node.variables for node in nodes)


def follows_formula(program: Program, edge: Edge, order: int) -> bool:
    """Whether the truth on the edge is what the op's own formula gives there."""
    stated = any(each.states_value for each in _finite_edges(program))
    return order == 0 and edge.kind == "jump" and not stated
