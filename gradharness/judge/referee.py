"""Applies the rule to a batch, asking the oracle for no more than the rule needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.judge import geometry, rule
from gradharness.judge.close_calls import CloseCalls
from gradharness.judge.rule import EXACT, Outcomes, Tolerance
from gradharness.oracle.claims import Claim
from gradharness.oracle.table import Oracle, Truth
from gradharness.spec.problem import Problem
from gradharness.spec.rounded_edges import with_rounded_edges
from gradharness.vocabulary import ORDER, Outcome


@dataclass
class Verdicts:
    """For p points."""

    outcomes: Outcomes
    entries: NDArray[np.intp]  # which of a point's flattened numbers is the worst
    ulps: Floats  # its worst error; NaN where no number is right
    expected: Floats  # shaped as the answers; NaN where no number is right
    places: NDArray[np.intp]  # into `Oracle.places`


@dataclass(frozen=True)
class Answers:
    """What an implementation returned, with what constrained specs need to make sense of it."""

    numbers: Floats
    values: Floats | None = None  # if the result may have either sign
    gradients: Floats | None = None  # for a Hessian on a sphere

    def at(self, chosen: NDArray[np.intp]) -> "Answers":
        parts = (self.values, self.gradients)
        return Answers(self.numbers[chosen], *(x if x is None else x[chosen] for x in parts))


class Referee:
    def __init__(
        self, problem: Problem, fmt: Format, tolerance: Tolerance = EXACT, persistent: bool = True
    ) -> None:
        self.problem, self.fmt, self.tolerance = problem, fmt, tolerance
        self.oracle = Oracle(problem, fmt, persistent)
        self._persistent = persistent

    @cached_property
    def rounded(self) -> "Referee | None":
        """The referee for the parameters' edges rounded to the dtype, if that moves any."""
        problem = with_rounded_edges(self.problem, self.fmt)
        return Referee(problem, self.fmt, self.tolerance, self._persistent) if problem else None

    @cached_property
    def _close_calls(self) -> CloseCalls:
        return CloseCalls(self.problem, self.fmt)

    def save(self) -> None:
        self.oracle.save()
        if rounded := vars(self).get("rounded"):
            rounded.save()

    def judge(self, points: Floats, mode: str, answers: Answers, flushes: bool = False) -> Verdicts:
        """Points have shape (p, n), and the answers the shape that a backend gives the mode."""
        if mode == "masked":
            return self._masked(points, answers.numbers)
        order = ORDER[mode]
        verdicts = self._with_flushing(points, order, answers, flushes)

        def with_rounded_edge(chosen: NDArray[np.intp]) -> Outcomes:
            assert self.rounded
            again = self.rounded._with_flushing(points[chosen], order, answers.at(chosen), flushes)
            return np.maximum(again.outcomes, Outcome.CONVENTION.value)

        failing = verdicts.outcomes > Outcome.HAZARD
        if failing.any() and self.rounded:
            _take_better(verdicts, failing, with_rounded_edge)
        if failing.any() and self.problem.has_vectors:
            self._across_close_edges(points, order, answers, flushes, verdicts)
        return verdicts

    def _across_close_edges(
        self, points: Floats, order: int, answers: Answers, flushes: bool, verdicts: Verdicts
    ) -> None:
        failing = verdicts.outcomes > Outcome.HAZARD
        across = np.full_like(points, np.nan)
        across[failing] = self._close_calls.across(points[failing])

        def on_the_other_side(chosen: NDArray[np.intp]) -> Outcomes:
            again = self._with_flushing(across[chosen], order, answers.at(chosen), flushes)
            return np.maximum(again.outcomes, Outcome.CONVENTION.value)

        _take_better(verdicts, ~np.isnan(across[:, 0]), on_the_other_side)

    def _masked(self, points: Floats, got: Floats) -> Verdicts:
        outcomes, entries = rule.worst(rule.judge_masked(got))
        outcomes[~np.isfinite(points).all(axis=1)] = Outcome.UNSPECIFIED
        places = self.oracle.truth(points, 1).places
        return Verdicts(outcomes, entries, np.full(len(points), np.nan), np.zeros_like(got), places)

    def _with_flushing(
        self, points: Floats, order: int, answers: Answers, flushes: bool
    ) -> Verdicts:
        verdicts = self.once(points, order, answers, flush=False)
        if flushes:

            def flushed(chosen: NDArray[np.intp]) -> Outcomes:
                again = self.once(self.fmt.flush(points[chosen]), order, answers.at(chosen), True)
                return np.maximum(again.outcomes, Outcome.FLUSHED.value)

            _take_better(verdicts, verdicts.outcomes > Outcome.FLUSHED, flushed)
        return verdicts

    def once(self, points: Floats, order: int, answers: Answers, flush: bool) -> Verdicts:
        fmt, truth = self.fmt, self.oracle.truth(points, order)
        got, numbers, signs = self._comparable(points, order, answers, truth)
        scale = geometry.scales(self.problem, truth, numbers, order)
        if order == 2 and scale is not None and self.problem.has_vectors:
            lower = (self.oracle.truth(points, k).numbers for k in (0, 1))
            scale = np.where(scale == 0, geometry.cancelled_curvature(self.problem, *lower), scale)
        numbered = truth.claims <= Claim.SET
        if flush:
            got, numbers = fmt.flush(got), fmt.flush(numbers)
        ulps = np.where(numbered, rule.ulp_errors(fmt, got, numbers, scale), np.nan)
        ulps[numbered & np.isnan(got)] = np.inf
        outcomes = np.zeros(got.shape, np.uint8)
        if not numbered.all():
            outcomes = np.where(numbered, outcomes, rule.judge_without_number(got, truth.claims))
        if len(off := _any_in_point(ulps > rule.ULPS)):
            hull = self._hull(points[off], order, truth, off, got[off], numbers[off], flush)
            own_scale = None if scale is None else scale[off]
            judged = rule.judge_numbers(
                fmt, got[off], numbers[off], hull, own_scale, self.tolerance
            )
            if own_scale is not None:
                unmeasured = geometry.unmeasured(own_scale, got[off], numbers[off])
                if order == 2 and self.problem.has_vectors:
                    unmeasured |= geometry.swamped(own_scale, got[off], *hull)
                judged[unmeasured & (judged == Outcome.WRONG)] = Outcome.IMPRECISE
            outcomes[off] = np.where(numbered[off], judged, outcomes[off])
            if order == 1:
                self._judge_jointly(points, got, truth, off, outcomes)
        if order == 0:
            misplaced = (got == 0) & (np.copysign(1, got) == -truth.zero_sign[:, None])
            outcomes[misplaced] = Outcome.CONVENTION
        shown = np.where(np.isnan(numbers), truth.numbers, numbers) * signs
        expected = np.where(truth.claims <= Claim.POLE, shown, np.nan)
        if order == 0:
            expected = np.where((expected == 0) & (truth.zero_sign[:, None] < 0), -0.0, expected)
        worst_ulps = np.fmax.reduce(ulps.reshape(len(points), -1), axis=1)
        return Verdicts(*rule.worst(outcomes), worst_ulps, expected, truth.places)

    def _comparable(
        self, points: Floats, order: int, answers: Answers, truth: Truth
    ) -> tuple[Floats, Floats, Floats]:
        """The answers and the truth less the freedom that the spec leaves, and the signs used."""
        got, numbers, gradients = answers.numbers, truth.numbers, answers.gradients
        signs = np.ones((len(points), *(1,) * (order + 1)))
        values = answers.values if order else got
        if self.problem.either_sign and values is not None:
            signs = geometry.result_signs(self.oracle.truth(points, 0), values).reshape(signs.shape)
            if order:
                # At a jump the other sign is the other side, whose derivative the spec lists.
                signs[_any_in_point(truth.claims == Claim.SET)] = 1
            got = got * signs
            gradients = None if gradients is None else gradients * signs.reshape(-1, 1, 1)
        if order and self.problem.spec.unit:
            true_gradients = self.oracle.truth(points, 1).numbers if order == 2 else None
            got = geometry.on_sphere(self.problem, points, got, gradients if order == 2 else None)
            numbers = geometry.on_sphere(self.problem, points, numbers, true_gradients)
        return got, numbers, signs

    def _hull(
        self,
        points: Floats,
        order: int,
        truth: Truth,
        chosen: NDArray[np.intp],
        got: Floats,
        numbers: Floats,
        flush: bool,
    ) -> tuple[Floats, Floats]:
        low, high = numbers.copy(), numbers.copy()
        smooth = truth.claims[chosen] == Claim.SMOOTH
        # No hull holds a NaN, so those points need none.
        needed = _any_in_point(smooth & ~np.isnan(got))
        if len(needed):
            ends = self.oracle.hull(points[needed], order)
            ends = geometry.with_peaks(self.problem, self.fmt, points[needed], *ends)
            if order and self.problem.spec.unit:
                shift = numbers[needed] - truth.numbers[chosen][needed]
                ends = (ends[0] + shift, ends[1] + shift)
            for side, end in zip((low, high), ends, strict=True):
                side[needed] = np.where(smooth[needed], end, side[needed])
        return (self.fmt.flush(low), self.fmt.flush(high)) if flush else (low, high)

    def _judge_jointly(
        self, points: Floats, got: Floats, truth: Truth, off: NDArray[np.intp], outcomes: Outcomes
    ) -> None:
        """What concerns a gradient as a whole: admissible sets and invariants."""
        disputed = (truth.claims[off] == Claim.SET) & (outcomes[off] == Outcome.WRONG)
        for index in off[_any_in_point(disputed)]:
            admitted = self.oracle.admitted(points[index], got[index])
            outcomes[index][admitted & (outcomes[index] == Outcome.WRONG)] = Outcome.CONVENTION
        if self.problem.invariant and self.tolerance == EXACT:
            sound = (truth.claims[off] <= Claim.SET) & np.isfinite(got[off])
            sound &= outcomes[off] < Outcome.WRONG
            for index in off[sound.reshape(len(off), -1).all(axis=1)]:
                if self.oracle.breaks_invariant(points[index], got[index]):
                    outcomes[index] = Outcome.WRONG


def _any_in_point(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))


def _take_better(
    verdicts: Verdicts, mask: NDArray[np.bool_], again: Callable[[NDArray[np.intp]], Outcomes]
) -> None:
    """Judge some points a second way. A second way that makes no claim changes nothing."""
    chosen = np.flatnonzero(mask & (verdicts.outcomes != Outcome.UNSPECIFIED))
    if len(chosen):
        verdicts.outcomes[chosen] = np.minimum(verdicts.outcomes[chosen], again(chosen))
