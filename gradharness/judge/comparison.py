"""Answers against the truth, at a batch of points.

It takes two steps, since the further evidence that a miss is owed is costly: `Comparison`
says which points need it, and gives the verdicts once it has it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import Claim, Truth
from gradharness.floats import Floats, Format
from gradharness.judge import rule
from gradharness.judge import sizes as sizes
from gradharness.judge.rule import EXACT, Indices, Mask, Outcomes, Tolerance
from gradharness.vocabulary import Outcome

_STRAINS_KEPT = 8  # twice the points from which a search climbs


class Criteria(NamedTuple):
    """What the judge knows of a function, and of what is asked of it."""

    args: Arguments
    result: Space
    depends: Mask  # whether a result, by row, depends on an input at all
    fmt: Format
    tolerance: Tolerance = EXACT

    def orders_needed(self, order: int) -> list[int]:
        """The orders of truth that it takes to judge one."""
        if order == 2 and self.args.curved:
            return [0, 1, 2]
        return [0, order] if self.result.either_sign else [order]

    def relative_slack(self, gradients: Floats) -> Floats:
        """How far each of some gradients may lie from an admissible set, as a share of its size."""
        sizes = np.fmax.reduce(np.abs(_per_point(gradients)), 1, initial=np.finfo(np.float64).tiny)
        with np.errstate(over="ignore"):
            share = np.minimum(self.tolerance.atol / sizes, 1e100)
        return self.fmt.eps**0.5 + self.tolerance.rtol + share

    @property
    def invariant_slack(self) -> float:
        return float(self.fmt.eps**0.5 + self.tolerance.rtol + self.tolerance.atol * self.args.n)


@dataclass(frozen=True)
class Answers:
    """What an implementation returned, with what it takes to make sense of that."""

    numbers: Floats
    values: Floats | None = None  # if the result may have either sign, or may jump
    gradients: Floats | None = None  # for a Hessian on a curved space

    def at(self, chosen: Indices | slice) -> "Answers":
        return self.mapped(lambda rows: rows[chosen])

    def mapped(self, change: Callable[[Floats], Floats]) -> "Answers":
        parts = (self.values, self.gradients)
        return Answers(change(self.numbers), *(x if x is None else change(x) for x in parts))


@dataclass(frozen=True)
class Question:
    """Answers of one order at some points."""

    criteria: Criteria
    points: Floats
    order: int
    answers: Answers
    flushed: bool = False  # whether to take subnormal answers and truths as zero

    def at(self, chosen: Indices | slice) -> "Question":
        return replace(self, points=self.points[chosen], answers=self.answers.at(chosen))


class Evidence(NamedTuple):
    """A row for each point that `Comparison` names as in need of it."""

    envelopes: tuple[Floats, Floats]  # the least and greatest truth within 2 ULP
    scale: Floats  # the size that each number's rounding noise is measured against
    admitted: Mask  # the columns of the gradient that lie in an edge's admissible set
    breaks_invariant: Mask


@dataclass
class Verdicts:
    """For p points."""

    got: Floats
    expected: Floats  # shaped as `got`; NaN where no number is right
    outcomes: Outcomes
    entries: Indices  # which of a point's flattened numbers is the worst
    ulps: Floats  # its worst error; NaN where no number is right
    strain: Floats  # the share that its error has of one that fails; 0 within rounding
    locations: Indices  # into `Oracle.locations`

    @classmethod
    def masked(cls, is_input: Mask, got: Floats, locations: Indices) -> "Verdicts":
        """Under a zero cotangent or tangent, the answer is 0 at every input, finite or masked."""
        outcomes, entries = rule.worst(rule.judge_masked(got))
        outcomes[~is_input] = Outcome.UNSPECIFIED
        ulps, strain = np.full(len(got), np.nan), np.zeros(len(got))
        return cls(got, np.zeros_like(got), outcomes, entries, ulps, strain, locations)

    def with_rows(self, chosen: Indices, rows: "Verdicts") -> "Verdicts":
        changed = {field.name: getattr(self, field.name).copy() for field in fields(self)}
        for name, array in changed.items():
            array[chosen] = getattr(rows, name)
        return replace(self, **changed)

    def at(self, chosen: Indices) -> "Verdicts":
        return Verdicts(*(getattr(self, field.name)[chosen] for field in fields(self)))


class Comparison:
    def __init__(self, question: Question, truths: Mapping[int, Truth]) -> None:
        """The truths are those of `Criteria.orders_needed`."""
        criteria, points, answers = question.criteria, question.points, question.answers
        self._criteria, self._answers, self._order = criteria, answers, question.order
        self._flushed, fmt = question.flushed, criteria.fmt
        self._truth = truth = truths[self._order]
        self._spilled = _spilled(criteria.depends, answers.numbers, self._order)
        if self._spilled is not None:
            answers = replace(answers, numbers=np.where(self._spilled, 0.0, answers.numbers))
        got, numbers, self._signs = _comparable(criteria, points, truths, answers)
        self._largest = sizes.largest_in_blocks(
            criteria.args, criteria.result, self._order, truth, numbers
        )
        self.got, self._numbers = (
            map(fmt.flush, (got, numbers)) if self._flushed else (got, numbers)
        )
        self._numbered = numbered = truth.claims <= Claim.SET
        ulps = rule.ulp_errors(fmt, self.got, self._numbers, self._largest)
        self._ulps = np.where(numbered, np.where(np.isnan(got), np.inf, ulps), np.nan)

        self._off = off = np.flatnonzero(_per_point(self._ulps > rule.ULPS).any(axis=1))
        claims, finite = _per_point(truth.claims[off]), _per_point(np.isfinite(got[off]))
        largest = None if self._largest is None else self._largest[off]
        misses = self.got[off], self._numbers[off], largest
        self.needs_envelope = off[_envelope_matters(criteria, claims == Claim.SMOOTH, *misses)]
        self.needs_scale = off[_per_point(rule.may_be_noise(fmt, *misses)).any(axis=1)]
        is_gradient = self._order == 1
        self.needs_admission = off[(claims == Claim.SET).any(axis=1) & is_gradient]
        is_sound = ((claims <= Claim.SET) & finite).all(axis=1)
        tolerated = _per_point(criteria.tolerance.holds(*misses)).all(axis=1)
        self.needs_invariants = off[is_sound & is_gradient & ~tolerated]

    def verdicts(self, evidence: Evidence) -> Verdicts:
        got, truth, numbered, off = self.got, self._truth, self._numbered, self._off
        outcomes, strain = np.zeros(got.shape, np.uint8), np.zeros(len(got))
        if not numbered.all():
            outcomes = np.where(numbered, outcomes, rule.judge_without_number(got, truth.claims))
            if self._spilled is not None:
                outcomes[self._spilled & ~numbered] = Outcome.PASS
        if len(off):
            judged, strain[off] = self._judge_misses(evidence)
            outcomes[off] = np.where(numbered[off], judged, outcomes[off])
        for index, admitted in zip(self.needs_admission, evidence.admitted, strict=True):
            outcomes[index][admitted & (outcomes[index] == Outcome.WRONG)] = Outcome.CONVENTION
        for index in self.needs_invariants[evidence.breaks_invariant]:
            if (outcomes[index] < Outcome.WRONG).all():
                outcomes[index] = Outcome.WRONG

        shown = np.where(np.isnan(self._numbers), truth.numbers, self._numbers) * self._signs
        expected = np.where(truth.claims <= Claim.POLE, shown, np.nan)
        if self._order == 0:
            zero_sign = truth.zero_sign[:, None]
            outcomes[(got == 0) & (np.copysign(1, got) == -zero_sign)] = Outcome.CONVENTION
            expected = np.where((expected == 0) & (zero_sign < 0), -0.0, expected)
        ulps = np.fmax.reduce(_per_point(self._ulps), axis=1)
        worst = rule.worst(outcomes)
        return Verdicts(self._answers.numbers, expected, *worst, ulps, strain, truth.locations)

    def _judge_misses(self, evidence: Evidence) -> tuple[Outcomes, Floats]:
        """The outcomes and strains of the points that are more than 4 ULP off."""
        criteria, off = self._criteria, self._off
        got, numbers = self.got[off], self._numbers[off]
        low, high = (self._envelope_end(end)[off] for end in evidence.envelopes)
        largest = None if self._largest is None else self._largest[off]
        scale = np.ones(got.shape) if largest is None else np.where(np.isnan(largest), 1.0, 0.0)
        scale[np.isin(off, self.needs_scale)] = evidence.scale
        outcomes = rule.judge_numbers(
            criteria.fmt, got, numbers, (low, high), largest, criteria.tolerance, scale
        )
        is_undecided = np.zeros(got.shape, bool)
        if largest is not None:
            is_undecided |= sizes.is_beside_overflow(largest, got, numbers)
        if not criteria.args.entrywise:  # for lone numbers, the envelope is whole
            is_undecided |= sizes.is_ill_conditioned(scale, got, numbers, low, high)
        is_undecided &= outcomes == Outcome.WRONG
        # Or a number that is merely imprecise would speak for a point that was not judged.
        is_beside = is_undecided.any(axis=tuple(range(1, got.ndim)), keepdims=True)
        outcomes[is_undecided | (is_beside & (outcomes <= Outcome.LOST))] = Outcome.UNSPECIFIED
        strain = rule.strain(criteria.fmt, got, numbers, (low, high), largest, scale)
        is_enveloped = np.isin(off, self.needs_envelope)
        return outcomes, np.where(is_enveloped, _per_point(strain).max(axis=1), 0)

    def _envelope_end(self, end: Floats) -> Floats:
        """For all points and numbers. Where there is no envelope, the truth stands for it."""
        whole, chosen = self._numbers.copy(), self.needs_envelope
        if self._order and self._criteria.args.curved:
            end = end + (whole[chosen] - self._truth.numbers[chosen])
        whole[chosen] = np.where(self._truth.claims[chosen] == Claim.SMOOTH, end, whole[chosen])
        return self._criteria.fmt.flush(whole) if self._flushed else whole


def _envelope_matters(
    criteria: Criteria, is_smooth: Mask, got: Floats, truth: Floats, largest: Floats | None
) -> Mask:
    """The points whose outcome it may change, and those nearest to failing, for their strain."""
    best, worst, share = (
        x.reshape(is_smooth.shape) for x in rule.outcome_bounds(criteria.fmt, got, truth, largest)
    )
    if criteria.tolerance != EXACT:
        best = np.where(_per_point(criteria.tolerance.holds(got, truth, largest)), 0, best)
    at_best = np.where(is_smooth, best, 0).max(axis=1, initial=0)
    matters = np.where(is_smooth, worst, 0).max(axis=1, initial=0) > at_best
    nearness = np.where(is_smooth, share, 0).max(axis=1, initial=0)
    settled = np.flatnonzero(~matters & (at_best == Outcome.IMPRECISE))
    matters[settled[np.argsort(-nearness[settled], kind="stable")[:_STRAINS_KEPT]]] = True
    return np.asarray(matters)


def _spilled(depends: Mask, got: Floats, order: int) -> Mask | None:
    """NaNs between a result and an input that it ignores, beside a slope that is not finite.

    They are that slope times a zero cotangent, which `masked` judges. So `exp` of a vector gets
    the outcome that `exp` of each entry does.
    """
    if not order or depends.all():
        return None
    related = depends if order == 1 else depends[:, :, None] & depends[:, None, :]
    has_source = _per_point(related & ~np.isfinite(got)).any(axis=1)
    return np.isnan(got) & ~related & has_source.reshape(-1, *(1,) * (order + 1))


def _comparable(
    criteria: Criteria, points: Floats, truths: Mapping[int, Truth], answers: Answers
) -> tuple[Floats, Floats, Floats]:
    """The answers and the truth, less the freedom that the spaces leave, and the signs used."""
    order = max(truths)
    got, numbers, gradients = answers.numbers, truths[order].numbers, answers.gradients
    signs = np.ones((len(points), *(1,) * (order + 1)))
    values = answers.values if order else got
    if criteria.result.either_sign and values is not None:
        with np.errstate(all="ignore"):
            opposed = truths[0].either_sign & ((truths[0].numbers * values).sum(axis=1) < 0)
        if order:  # at a jump the other sign is the other side, which is admissible as it is
            opposed &= ~_per_point(truths[order].claims == Claim.SET).any(axis=1)
        signs[opposed] = -1
        got = got * signs
        gradients = None if gradients is None else gradients * signs.reshape(-1, 1, 1)
    if order and criteria.args.curved:
        own, true = (gradients, truths[1].numbers) if order == 2 else (None, None)
        got = criteria.args.along_tangents(points, got, own)
        numbers = criteria.args.along_tangents(points, numbers, true)
    return got, numbers, signs


def _per_point(array: NDArray[np.generic]) -> np.ndarray:
    return array.reshape(len(array), np.prod(array.shape[1:]))
