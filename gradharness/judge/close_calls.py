"""Judging an answer on each piece of a program that meets within rounding of its point."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradharness.exact.oracle.admissible import AdmissibleSet, admits
from gradharness.exact.oracle.close_calls import Sides, sides_at, tests_of
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import with_rounded_thresholds
from gradharness.exact.truth import Claim
from gradharness.floats import Floats
from gradharness.judge.comparison import Answers, Question, Verdicts
from gradharness.judge.recall import Recall
from gradharness.judge.retries import no_claim
from gradharness.judge.rule import Outcomes
from gradharness.vocabulary import Outcome


class CloseCalls:
    def __init__(
        self, oracle: Oracle, compare: Callable[[Oracle, Question], Verdicts], persistent: bool
    ) -> None:
        self._program, self._fmt, self._compare = oracle.program, oracle.fmt, compare
        self._oracles = {oracle.program: oracle}
        self._sides: dict[bytes, Sides] = {}
        self._recall = Recall(oracle.program, oracle.fmt.name, persistent)
        self.save = self._recall.save

    def across(self, question: Question) -> Outcomes:
        """The best that each answer earns across a close call, or between its sides."""
        if not tests_of(self._program):
            return no_claim(len(question.points))
        every = np.arange(len(question.points))
        return self._recall.each(self._best_across, question, every).astype(np.uint8)

    def _best_across(self, one: Question) -> float:
        if not (sides := self._sides_at(one.points[0])).excused:
            return Outcome.UNSPECIFIED
        rounded = (with_rounded_thresholds(piece, self._fmt) for piece in sides.excused)
        pieces = [*sides.excused, *filter(None, rounded)]
        best, is_kink = self._on_each(pieces, one).min(), sides.continuous and one.order > 0
        if best > Outcome.LOST and is_kink and self._lies_between(pieces, one):
            return Outcome.CONVENTION
        return float(best)

    def hold_to_the_side_taken(self, verdicts: Verdicts, question: Question, flushes: bool) -> None:
        """At a jump, a derivative of another side than the value's becomes `wrong`."""
        values, points = question.answers.values, question.points
        assert values is not None
        oracle = self._oracle(self._program)
        truth = oracle.truth(points, 0)
        strays = self._strays(truth.numbers, values)
        suspect = strays | (verdicts.outcomes == Outcome.CONVENTION)
        suspect &= (verdicts.outcomes <= Outcome.CONVENTION) & (truth.claims == Claim.SMOOTH).all(1)
        if flushes and (chosen := suspect & strays).any():
            # A value that flushing explains has taken no side.
            flushed = oracle.truth(self._fmt.flush(points[chosen]), 0)
            suspect[chosen] = self._strays(flushed.numbers, values[chosen])
        suspects = np.flatnonzero(suspect)
        sides = self._recall.each(self._side_left, question, suspects).astype(int)
        for i, side in zip(suspects[sides >= 0], sides[sides >= 0], strict=True):
            piece = self._sides_at(points[i]).at_jump[side]
            owed = self._compare(self._oracle(piece), question.at(slice(i, i + 1)))
            verdicts.outcomes[i] = Outcome.WRONG
            verdicts.expected[i], verdicts.entries[i] = owed.expected[0], owed.entries[0]

    def _side_left(self, one: Question) -> float:
        """The place of the piece that the value took and the derivative did not, or -1."""
        assert one.answers.values is not None
        if not (pieces := self._sides_at(one.points[0]).at_jump):
            return -1
        by_value = self._on_each(pieces, replace(one, order=0, answers=Answers(one.answers.values)))
        has_left = leaves_the_side_taken(by_value, self._on_each(pieces, one))
        return int(by_value.argmin()) if has_left else -1

    def _strays(self, truth: Floats, values: Floats) -> np.ndarray:
        with np.errstate(all="ignore"):
            return (np.abs(values - truth) > self._fmt.eps**0.5 * np.abs(truth)).any(axis=1)

    def _on_each(self, pieces: list[Program], one: Question) -> Outcomes:
        """A piece with no number at the point makes no claim."""
        outcomes = no_claim(len(pieces))
        for index, oracle in enumerate(map(self._oracle, pieces)):
            if oracle.truth(one.points, one.order).claims.max() <= Claim.SET:
                (outcomes[index],) = self._compare(oracle, one).outcomes
        return outcomes

    def _lies_between(self, pieces: list[Program], one: Question) -> bool:
        truths = [self._oracle(piece).truth(one.points, one.order) for piece in pieces]
        corners = np.array([t.numbers.ravel() for t in truths if t.claims.max() <= Claim.SET])
        if not len(corners) or not np.isfinite(corners).all():
            return False
        between = AdmissibleSet(tuple(range(self._program.n)), corners)
        got = one.answers.numbers.reshape(-1, self._program.n)
        return admits(between, one.points[0], got, one.criteria.relative_slack(got[None])[0])

    def _sides_at(self, point: Floats) -> Sides:
        if (key := point.tobytes()) not in self._sides:
            self._sides[key] = sides_at(self._program, self._fmt, point)
        return self._sides[key]

    def _oracle(self, piece: Program) -> Oracle:
        if piece not in self._oracles:
            self._oracles[piece] = Oracle(piece, self._fmt, persistent=False)
        return self._oracles[piece]


def leaves_the_side_taken(values: Outcomes, derivatives: Outcomes) -> bool:
    """Whether the value is that of some pieces, and the derivative only that of others."""
    # A small jump is lost in the noise only if the value has the digits of no piece.
    has_digits = values <= Outcome.IMPRECISE
    taken = has_digits if has_digits.any() else values <= Outcome.LOST
    followed = derivatives <= Outcome.LOST
    return bool(taken.any() and followed.any() and not np.any(taken & followed))
