"""Points of arrays within rounding of a singularity, which no sample of the envelope need hit."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np
from mpmath import mpf

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Singular
from gradharness.exact.arithmetic.exact import escalate, exact_point
from gradharness.exact.arithmetic.towers import rounded_off
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.signs import is_positive
from gradharness.exact.oracle.scale import ALIKE
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.program.model import Program
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format


def is_beside_singularity(oracle: Oracle, point: Floats, order: int) -> bool:
    """The end of the domain, or a pole of the value (order 0) or of the gradient (1).

    Exactly there, the edge has its own rule.
    """
    program, fmt, points = oracle.program, oracle.fmt, point[None]
    if not np.isfinite(point).all() or (oracle.truth(points, 0).claims != Claim.SMOOTH).any():
        return False
    if _may_vanish(_gaps_in_domain(program, only="!="), fmt, point):
        return True
    truth = oracle.truth(points, 1)
    if (truth.claims != Claim.SMOOTH).any():
        return False
    # The tip of a cone has a divisor that vanishes too, but its slopes stay bounded.
    is_steep = (np.abs(truth.numbers) / ALIKE > oracle.scale(points, 1, program.result)).any()
    return bool(is_steep) and (
        _may_vanish(_gaps_in_domain(program), fmt, point)
        or (_may_vanish(_divisors(program, order), fmt, point) and _is_unsteady(oracle, point))
    )


def is_beside_tip(oracle: Oracle, point: Floats) -> bool:
    """Of a cone, around which the gradient turns, as a matrix's norm does when a rank is lost."""
    return any(_may_vanish(_divisors(oracle.program, k), oracle.fmt, point) for k in (0, 1))


def is_as_large_as_beside(oracle: Oracle, point: Floats, order: int, size: float) -> bool:
    """Whether an answer at a pole is as large as the truth a few ULP off, as rounding makes it."""
    counts = np.random.RandomState(0).choice([-2, -1, 1, 2], (4, len(point)))
    truth = oracle.truth(oracle.fmt.step(point, counts * (point != 0)), order)
    sizes = np.abs(truth.numbers).reshape(len(counts), -1).max(axis=1)
    is_smooth = (truth.claims == Claim.SMOOTH).reshape(len(counts), -1).all(axis=1)
    return bool(2 * ALIKE * size >= sizes[is_smooth].min(initial=math.inf))


def _is_unsteady(oracle: Oracle, point: Floats) -> bool:
    """A divisor's zero may be removable, as in `expm`, and then the gradient hardly moves.

    At a true pole, some one of the n inputs moves it by an nth.
    """
    own = oracle.truth(point[None], 1).numbers
    beside = oracle.truth(_neighbours(oracle.fmt, point), 1)
    if ((beside.claims > Claim.SMOOTH) & (beside.claims <= Claim.OUTSIDE)).any():
        return True
    with np.errstate(invalid="ignore"):
        return bool((np.abs(beside.numbers - own) > np.abs(own).max() / (8 * len(point))).any())


def _neighbours(fmt: Format, point: Floats) -> Floats:
    """Each with one input 2 ULP inwards."""
    return fmt.step(point, np.diag(np.where(point > 0, -2, 2)))


@lru_cache(maxsize=256)
def _gaps_in_domain(program: Program, only: str = "") -> list[Node]:
    """Of its tests that are computed. One of an input against a number leaves no doubt."""
    tests = (x for x in g.walk([program.domain]) if x.op == "compare" and only in ("", x.payload))
    return [g.sub(*test.args) for test in tests if any(side.args for side in test.args)]


@lru_cache(maxsize=256)
def _divisors(program: Program, order: int) -> list[Node]:
    """And the arguments of logarithms. One that an `eps` keeps positive makes no pole."""
    nodes = g.walk(program.formulas.nodes(order))
    found = dict.fromkeys(node.args[-1] for node in nodes if node.op in ("div", "log"))
    return [node for node in found if node.variables and not is_positive(node)]


def _may_vanish(nodes: list[Node], fmt: Format, point: Floats) -> bool:
    """Whether moves of 2 ULP in the inputs add up to the whole of a node that is not 0.

    One that leaves it without a value has reached a singularity already.
    """

    def numbers(run: Interpreter) -> list[mpf]:
        found = [mpf("nan")] * len(nodes)  # in mpmath, since a determinant may leave float64
        for k, node in enumerate(nodes):
            with suppress(NotReal, Singular):
                found[k] = mpf(rounded_off(run(node))[0])
        return found

    def at(x: Floats) -> list[mpf]:
        with suppress(NoValue):  # as where a divisor cannot be told from 0
            return escalate(exact_point(x.tolist()), numbers)
        return [mpf("nan")] * len(nodes)

    if not nodes:
        return False
    own, *moved = map(at, (point, *_neighbours(fmt, point)))
    return any(
        abs(x) > 0 and not abs(x) > sum(abs(y - x) for y in others)
        for x, *others in zip(own, *moved, strict=True)
    )
