"""Tests that only exact arithmetic can decide. An implementation may rightly take either side."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, OutOfReach, Singular
from gradharness.exact.arithmetic.exact import Point, escalate, exact_point
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import decided, piece
from gradharness.exact.program.rounding import RoundingErrors, size_of
from gradharness.floats import Floats, Format

# At a kink the inputs may move by this many eps too, as if the test were written another way.
INPUT_EPS = 2
_ALL_COMBINATIONS_UP_TO = 3
_NUDGE = 2.0**-90


class Sides(NamedTuple):
    """The pieces of a program that meet within rounding of a point."""

    excused: list[Program]  # those that an implementation may take
    at_jump: list[Program]  # if there is one: also the point's own, and those that meet exactly
    continuous: bool  # whether the excused ones have the point's value, as at a kink


class _Call(NamedTuple):
    test: Node
    other: Node  # what it comes to on the other side
    excused: bool
    continuous: bool


@lru_cache(maxsize=256)
def tests_of(program: Program) -> list[Node]:
    nodes = g.walk(program.formulas.nodes(0))
    return [node for node in nodes if node.op in ("compare", "max", "floor") and node.variables]


@lru_cache(maxsize=256)
def may_jump(program: Program) -> bool:
    return any(test.op != "max" for test in tests_of(program))


def sides_at(program: Program, fmt: Format, point: Floats) -> Sides:
    def attempt(run: Interpreter) -> Sides:
        for node in program.formulas.nodes(0):
            run(node)
        calls = list(_close_calls(program, fmt, run))
        excused = [call for call in calls if call.excused]
        jumps = not all(call.continuous for call in calls)
        own = {call.test: decided(call.test, run) for call in calls}
        # On its own side too, an answer may be that of a point beyond the edge.
        staying = {call.test: own[call.test] for call in excused}
        choices = _choices(excused)
        # A later test may follow from the side that an earlier one took, or stay where it is.
        choices += [staying | c for c in ({}, *choices) if c.keys() != staying.keys()]
        return Sides(
            [piece(program, choice) for choice in choices],
            [piece(program, own | choice) for choice in ({}, *_choices(calls))] if jumps else [],
            all(call.continuous for call in excused),
        )

    exact = exact_point(point.tolist())
    with np.errstate(all="ignore"), suppress(NoValue):
        try:
            return escalate(exact, attempt)
        except OutOfReach:  # no precision decides a tie such as x == (x + x + x) / 3
            return escalate(_nudged(exact), attempt)
    return Sides([], [], False)


def is_at_end_of_domain(program: Program, fmt: Format, point: Floats) -> bool:
    """Whether rounding may decide a test of the domain, as it does a pivot that is nearly 0."""
    compared = (node.args for node in g.walk([program.domain]) if node.op == "compare")
    tests = [(left, right) for left, right in compared if left.args or right.args]

    def attempt(run: Interpreter) -> bool:
        errors = RoundingErrors.at_point(run, fmt)
        for left, right in tests:
            with suppress(NotReal, Singular):
                if size_of(run, g.sub(left, right)) < errors(left) + errors(right):
                    return True
        return False

    if not tests or not np.isfinite(point).all():
        return False
    with np.errstate(all="ignore"), suppress(NoValue):
        return escalate(_nudged(exact_point(point.tolist())), attempt)
    return False


def _nudged(point: Point) -> Point:
    """Each coordinate by its own share, and by far less than any rounding."""
    shares = np.random.RandomState(0).uniform(1, 2, len(point)) * _NUDGE
    moves = (libmp.mpf_mul(x, libmp.from_float(s)) for (x, _), s in zip(point, shares, strict=True))
    return [(libmp.mpf_add(x, move), None) for (x, _), move in zip(point, moves, strict=True)]


def _choices(calls: list[_Call]) -> list[dict[Node, Node]]:
    """Every combination of a few tests; of many, each alone and all together."""
    counts = range(1, len(calls) + 1) if len(calls) <= _ALL_COMBINATIONS_UP_TO else (1, len(calls))
    chosen = (some for count in counts for some in itertools.combinations(calls, count))
    return [{call.test: call.other for call in some} for some in chosen]


def _close_calls(program: Program, fmt: Format, run: Interpreter) -> Iterator[_Call]:
    computed, moved = (RoundingErrors.at_point(run, fmt, eps) for eps in (0, INPUT_EPS))
    for test in [test for test in tests_of(program) if test in run.sides]:
        for left, right, other in _alternatives(test, run):
            try:
                gap, reach = size_of(run, g.sub(left, right)), moved(left) + moved(right)
                # A staircase whose steps are finer than rounding has no other side to speak of.
                if not gap <= reach < (0.5 if test.op == "floor" else math.inf):
                    continue
                error = computed(left) + computed(right)
                continuous = test.op == "max" or _is_continuous(program, run, moved, test, other)
            except NoValue:
                continue
            inputs = all("variable" in (side.op, g.neg(side).op) for side in (left, right))
            # Two inputs compare exactly. And exactly on an edge, the edge says what is admissible.
            excused = (error > 0 and gap <= error) or (continuous and gap > 0 and not inputs)
            yield _Call(test, other, bool(excused), continuous)


def _alternatives(test: Node, run: Interpreter) -> list[tuple[Node, Node, Node]]:
    """Two numbers that the test compares, and what it comes to if they change places."""
    if test.op == "floor" and size_of(run, test) > 2**53:
        return []
    own = decided(test, run)
    if test.op == "max":
        return [(own, other, other) for other in test.args if other is not own]
    if test.op == "floor":
        below, above = g.sub(own, g.ONE), g.add(own, g.ONE)
        return [(test.args[0], own, below), (test.args[0], above, above)]
    return [(test.args[0], test.args[1], g.negate(own))]


def _is_continuous(
    program: Program, run: Interpreter, errors: RoundingErrors, test: Node, other: Node
) -> bool:
    values = (each.formulas.nodes(0) for each in (program, piece(program, {test: other})))
    pairs = zip(*values, strict=True)
    gaps = ((size_of(run, g.sub(a, b)), a, b) for a, b in pairs if a is not b)
    # At the tip of a cone the two are equal, but the errors have no bound.
    return all(gap == 0 or gap <= errors(a) + errors(b) for gap, a, b in gaps)
