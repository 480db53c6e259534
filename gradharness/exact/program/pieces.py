"""The pieces of a program: what is left of it once some of its tests are decided."""

from collections.abc import Mapping
from functools import lru_cache

from mpmath import libmp

from gradharness.errors import UsageError
from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.rewrite import rewritten
from gradharness.exact.program.model import Formulas, Program
from gradharness.floats import Format


def piece(program: Program, replacements: Mapping[Node, Node]) -> Program:
    """With no stated gradient or edge, since those may not hold of it."""
    values = program.formulas.nodes(0)
    try:
        changed = rewritten(values, replacements)
    except UsageError:  # a folded constant is too large
        raise ar.OutOfReach from None
    return program if list(changed) == values else _with_values(program, changed)


@lru_cache(maxsize=512)
def _with_values(program: Program, values: tuple[Node, ...]) -> Program:
    formulas = Formulas(list(values), {}, program.n)
    return Program(
        program.name,
        program.args,
        program.result,
        formulas,
        program.domain,
        example=program.example,
    )


def decided(test: Node, run: Interpreter) -> Node:
    """What a test that was made comes to."""
    if test.is_condition:
        return g.TRUE if run(test) else g.FALSE
    if test.op == "max":
        return test.args[run.winners[test]]
    return g.constant(int(libmp.to_int(run(test)[0])))


def piece_around(program: Program, run: Interpreter) -> Program:
    """Without the tests that hold all around a point at which the value has been run.

    Where a clamp holds its argument at 0, the chain rule gives 0 × ∞ for a root of it. Here the
    root is a constant.
    """
    zeros = {node: g.ZERO for node, x in run.known.items() if not node.variables and x == ar.ZERO}
    return piece(
        program, zeros | {test: decided(test, run) for test, way in run.sides.items() if way}
    )


def with_rounded_thresholds(program: Program, fmt: Format) -> Program | None:
    """With parameters' edges and clamps' bounds on numbers of the format; None if none moves."""
    moved = program.with_rounded_edges(fmt) or program

    def rounded(node: Node) -> Node:
        # A bound that underflows is lost, not rounded.
        in_range = node.op == "constant" and fmt.smallest <= abs(node.payload) <= fmt.largest
        return g.constant(fmt.round_exact(node.payload)) if in_range else node

    clamps = [node for node in g.walk(moved.formulas.nodes(0)) if node.op == "max"]
    moved = piece(moved, {clamp: g.maximum(*map(rounded, clamp.args)) for clamp in clamps})
    return None if moved is program else moved
