"""Failures that are not worth acting on in a function that nobody wrote a spec for."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import escalate, exact_point
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.oracle.singular import is_beside_tip
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.program.masks import is_all_masked
from gradharness.exact.program.model import Program
from gradharness.exact.program.rounding import RoundingErrors
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Question, Verdicts
from gradharness.judge.rule import Indices, Mask
from gradharness.vocabulary import Outcome

_LARGEST_SHARE = 0.01
# The bound gives each operation one eps, and a library's special functions may err by a few.
_BOUNDS = 4
_NEIGHBOURS = 8


def excuse_rounding(
    programs: Sequence[Program], oracle: Oracle, question: Question, verdicts: Verdicts
) -> None:
    """A small error that rounding explains, in any of these ways to compute it, is `imprecise`."""
    args, fmt, order = question.criteria.args, question.criteria.fmt, question.order
    for index in np.flatnonzero(verdicts.outcomes == Outcome.WRONG):
        point, got, truth = question.points[index], verdicts.got[index], verdicts.expected[index]
        if order == 1 and args.curved:
            got = args.along_tangents(point[None], got[None], None)[0]
        with np.errstate(all="ignore"):
            errors = np.abs(got - truth)
        # Each result's gradient has its own size; the value has one.
        sizes = np.abs(truth).max(axis=tuple(range(1, order + 1)) or None, keepdims=True)
        if not order and (example := oracle.program.example) is not None:
            # One that cancels to next to nothing keeps the size that it has at the example.
            usual = oracle.truth(fmt.round(example)[None], 0).numbers
            sizes = np.fmax(sizes, np.abs(usual).max(where=np.isfinite(usual), initial=0))
        if not (np.isfinite(errors) & (errors <= _LARGEST_SHARE * sizes)).all():
            continue
        entries = np.flatnonzero(errors > fmt.eps**0.5 * np.abs(truth))
        bounds = np.fmax.reduce([_bounds(x, fmt, point, order, entries) for x in programs])
        noise = np.broadcast_to(fmt.eps * sizes, errors.shape).ravel()[entries]
        if len(entries) and (errors.ravel()[entries] <= _BOUNDS * (bounds + noise)).all():
            verdicts.outcomes[index] = Outcome.IMPRECISE


def leave_ill_conditioned(oracle: Oracle, question: Question, verdicts: Verdicts) -> None:
    """Undecided where moving all the inputs at once by 2 ULP changes a gradient as much.

    The envelope moves one at a time, which misses how two close eigenvectors turn. Beside a
    kink every gradient turns, so one that is longer than all of its neighbours stays wrong.
    """
    fmt, moves = oracle.fmt, np.random.RandomState(0)
    for index in np.flatnonzero(verdicts.outcomes == Outcome.WRONG) if question.order == 1 else ():
        point, got, truth = question.points[index], verdicts.got[index], verdicts.expected[index]
        if not np.isfinite(point).all():
            continue
        claim = oracle.truth(point[None], 1).claims.max()
        # On a kink the admissible gradients are known, unless rounding hides a second one.
        if claim != Claim.SMOOTH and not (claim == Claim.SET and is_beside_tip(oracle, point)):
            continue
        steps = moves.randint(-2, 3, (_NEIGHBOURS, len(point))) * (point != 0)
        with np.errstate(all="ignore"):
            points = fmt.round(point + steps * fmt.ulp(point)).clip(-fmt.largest, fmt.largest)
            beside = oracle.truth(points, 1).numbers
            changes, lengths = np.abs(beside - truth), np.linalg.norm(beside, axis=2)
            errors, sizes = np.abs(got - truth).max(axis=1), np.abs(truth).max(axis=1)
            longest = (1 + _LARGEST_SHARE) * lengths.max(axis=0) + np.ptp(lengths, axis=0)
            is_longer = np.linalg.norm(got, axis=1) > longest
        spread = np.nan_to_num(changes, posinf=0).max(axis=(0, 2))
        is_off = ~(errors <= fmt.eps**0.5 * sizes)
        if is_off.any() and ((spread >= errors / 2) & ~is_longer)[is_off].all():
            verdicts.outcomes[index] = Outcome.UNSPECIFIED


def _bounds(program: Program, fmt: Format, point: Floats, order: int, entries: Indices) -> Floats:
    """How far a plain evaluation of each entry may err; NaN where that cannot be said."""
    nodes = program.formulas.nodes(order)

    def attempt(run: Interpreter) -> Floats:
        errors = RoundingErrors.at_point(run, fmt)
        return np.array([errors(nodes[entry]) for entry in entries], np.float64)

    with np.errstate(all="ignore"), suppress(NoValue):
        bounds = escalate(exact_point(point.tolist()), attempt)
        return np.where(np.isfinite(bounds), bounds, np.nan)
    return np.full(len(entries), np.nan)


def has_no_value(oracle: Oracle, points: Floats) -> Mask:
    """Outside the domain, or where everything is masked out and no finite value is left."""
    truth = oracle.truth(points, 0)
    is_void = (truth.claims == Claim.UNDEFINED) | ~np.isfinite(truth.numbers)
    is_outside = (truth.claims == Claim.OUTSIDE).any(axis=1)
    return np.asarray(is_outside | (is_all_masked(oracle.program, points) & is_void.any(axis=1)))


def judge_without_value(oracle: Oracle, question: Question, verdicts: Verdicts) -> None:
    """Such a point lies outside the domain, unless the function finds a finite value there.

    But the example is a point at which the function is meant to work.
    """
    points, answers, outcomes = question.points, question.answers, verdicts.outcomes
    values = answers.values if question.order else answers.numbers
    if values is None or oracle.program.example is None:
        return
    is_example = (points == oracle.fmt.round(oracle.program.example)).all(axis=1)
    is_meant = is_example | np.isfinite(values).all(axis=1)
    is_finite = np.isfinite(answers.numbers).reshape(len(points), -1).all(axis=1)
    is_void = has_no_value(oracle, points)
    outcomes[is_void & is_meant & ~is_finite & (outcomes < Outcome.HAZARD)] = Outcome.HAZARD
    is_hazard = np.isin(outcomes, (Outcome.HAZARD, Outcome.NONFINITE))
    outcomes[is_void & ~is_meant & is_hazard] = Outcome.PASS
