"""Matrices within rounding of a singular one, or of one with a repeated eigenvalue.

There the truth runs through its whole range within 2 ULP, which no sampled envelope shows.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
from mpmath import mpf

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, resolve
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.primitives import differentiator
from gradharness.exact.program.model import Program
from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Verdicts
from gradharness.vocabulary import Outcome

_ULPS = 2
_FAULTS = (Outcome.HAZARD, Outcome.NONFINITE, Outcome.WRONG)


def is_nearly_singular(program: Program, fmt: Format, point: Floats) -> bool:
    """Whether 2 ULP of the inputs reach a set that the domain leaves out by `!=`."""
    return _is_near(program, _gaps(program.domain, "!="), fmt, point)


def excuse_ill_conditioning(
    program: Program, fmt: Format, points: Floats, order: int, verdicts: Verdicts
) -> None:
    """Beside a singular matrix any answer is `imprecise`; beside a kink, a usual slope is."""
    if not _has_matrix(program):
        return
    for index in np.flatnonzero(np.isin(verdicts.outcomes, _FAULTS)):
        point, got, expected = points[index], verdicts.got[index], verdicts.expected[index]
        is_finite = order > 0 and np.isfinite(got).all()
        # No entry of a subgradient of an eigenvalue exceeds the length of another subgradient.
        may_have_turned = is_finite and (
            order == 2 or np.abs(got).max() / len(point) <= np.abs(expected).max()
        )
        if is_nearly_singular(program, fmt, point) or (
            may_have_turned and _is_near(program, _gaps(program.kinks, "=="), fmt, point)
        ):
            verdicts.outcomes[index] = Outcome.IMPRECISE


def _has_matrix(program: Program) -> bool:
    return any(len(space.shape) > 1 for space in program.args.spaces.values())


@lru_cache(maxsize=256)
def _gaps(condition: Node, symbol: str) -> list[Node]:
    tests = (x for x in g.walk([condition]) if x.op == "compare" and x.payload == symbol)
    return [g.sub(*test.args) for test in tests if any(side.args for side in test.args)]


@lru_cache(maxsize=256)
def _slopes(node: Node, count: int) -> list[Node]:
    return [differentiator(column)(node) for column in range(count)]


def _is_near(program: Program, gaps: Iterable[Node], fmt: Format, point: Floats) -> bool:
    """But not exactly there, where the edge or the domain has its own rule."""
    if not _has_matrix(program) or not np.isfinite(point).all():
        return False
    exact, ulps = exact_point(point.tolist()), fmt.ulp(point).tolist()
    for gap in gaps:
        with suppress(NoValue):
            # In mpmath, since a determinant easily leaves the range of float64.
            numbers = resolve([gap, *_slopes(gap, program.n)], exact, 20, -(1 << 16))
            size, *slopes = (abs(mpf(x)) for x in numbers)
            if 0 < size <= _ULPS * sum(x * ulp for x, ulp in zip(slopes, ulps, strict=True)):
                return True
    return False
