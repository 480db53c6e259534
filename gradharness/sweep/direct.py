"""The spec's own formulas on arrays of balls: the truth where no curve can follow it."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.arithmetic.balls import Ball
from gradharness.exact.arithmetic.float64 import in_float64
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.oracle.close_calls import INPUT_EPS, tests_of
from gradharness.exact.program.model import Program
from gradharness.exact.program.rounding import RoundingErrors
from gradharness.floats import Floats, Format
from gradharness.judge.rule import Mask

# Where points lie. Numbers from 0 up are indices into `Program.edges`.
Sites = NDArray[np.int16]
SMOOTH, OUTSIDE, UNSURE = -1, -2, -3


def tests_made(run: Interpreter, roots: Iterable[Node]) -> dict[Node, Mask]:
    """For each test, the points at which the oracle, which skips branches, would make it."""
    masks: dict[Node, Any] = dict.fromkeys(roots, np.True_)
    for root in masks:
        run(root)
    for node in sorted(g.walk(masks), key=lambda node: -node.depth):
        gates = [True] * len(node.args)
        if node.op in ("and", "or"):
            gates[1] = run(node.args[0]) != (node.op == "or")
        elif node.op == "select":
            gates[1:] = run(node.args[0]) != 0, run(node.args[0]) != 1
        for arg, gate in zip(node.args, gates, strict=True):
            masks[arg] = masks.get(arg, False) | (masks[node] & gate)
    return {node: mask for node, mask in masks.items() if node in run.sides}


def evaluate(
    program: Program, order: int, x: Floats, smooth: bool, shift: Any = None, spacing: float = 0.0
) -> tuple[Sites, Ball]:
    """Where each point lies, and its truth. `smooth` says that a survey has shown where."""
    with np.errstate(all="ignore"):
        run = in_float64(x, shift, spacing)
        truth = run(program.formulas.nodes(order)[0])
        sites = np.full(len(x), SMOOTH, np.int16)
        if not smooth:
            _locate(program, run, sites)
        mid, radius = (np.broadcast_to(part, x.shape) for part in truth)
        sites[(sites == SMOOTH) & ~np.isfinite(mid + radius)] = UNSURE
    return sites, Ball(mid, radius)


def may_be_close_calls(program: Program, fmt: Format, x: Floats) -> Mask:
    """Every input at which rounding may decide a test, and a few more."""
    run, close = in_float64(x), np.zeros(len(x), bool)
    errors = RoundingErrors(fmt, lambda node: np.abs(run(node).mid), lambda node: False, INPUT_EPS)
    for test in tests_of(program):
        if test.op == "floor":
            tested = run(test.args[0]).mid
            reach = errors(test.args[0])
            close |= (np.abs(tested - np.rint(tested)) <= 2 * reach) & (reach < 1)
        for a, b in itertools.combinations(test.args, 2):
            reach = errors(a) + errors(b)
            close |= (np.abs(run(a).mid - run(b).mid) <= 2 * reach) & np.isfinite(reach)
    return close


def _locate(program: Program, run: Interpreter, sites: Sites) -> None:
    def mark(where: Any, site: int) -> None:
        np.copyto(sites, site, where=where)

    value = program.formulas.nodes(0)[0]
    mark(~np.isfinite(sum(run(value))), UNSURE)
    for node, reached in tests_made(run, [value]).items():
        mark(reached & ~(np.abs(run.sides[node]) > 0), UNSURE)
    for index, edge in reversed(list(enumerate(program.edges))):
        if edge.kind != "at_infinity":
            mark(run(edge.at) == 1, index)
    for edge in program.edges:
        if edge.kind != "at_infinity":
            mark(np.isnan(run(edge.at)), UNSURE)
    mark(run(program.domain) == 0, OUTSIDE)
    mark(np.isnan(run(program.domain)), UNSURE)
