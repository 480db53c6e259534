"""Judging an answer on each piece of a program that meets within rounding of its point."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradharness.floats import Floats
from gradharness.judge.comparison import Answers, Question, Verdicts
from gradharness.judge.retries import no_claim
from gradharness.judge.rule import Outcomes
from gradharness.judge.sides import leaves_the_side_taken
from gradharness.oracle.admissible import admits
from gradharness.oracle.claims import AdmissibleSet
from gradharness.oracle.close_calls import Sides, sides_at, tests_of
from gradharness.oracle.table import Oracle
from gradharness.program.model import Program
from gradharness.program.pieces import with_rounded_thresholds
from gradharness.truth import Claim
from gradharness.vocabulary import Outcome


class CloseCalls:
    def __init__(self, oracle: Oracle, compare: Callable[[Oracle, Question], Verdicts]) -> None:
        self._program, self._fmt, self._compare = oracle.program, oracle.fmt, compare
        self._oracles = {oracle.program: oracle}
        self._sides: dict[bytes, Sides] = {}

    def across(self, question: Question) -> Outcomes:
        """The best that each answer earns across a close call, or between its sides."""
        outcomes = no_claim(len(question.points))
        for i, point in enumerate(question.points if tests_of(self._program) else ()):
            if not (sides := self._sides_at(point)).excused:
                continue
            rounded = (with_rounded_thresholds(piece, self._fmt) for piece in sides.excused)
            pieces, one = [*sides.excused, *filter(None, rounded)], question.at(slice(i, i + 1))
            outcomes[i] = self._on_each(pieces, one).min()
            is_kink = sides.continuous and one.order > 0
            if outcomes[i] > Outcome.LOST and is_kink and self._lies_between(pieces, one):
                outcomes[i] = Outcome.CONVENTION
        return outcomes

    def hold_to_the_side_taken(self, verdicts: Verdicts, question: Question, flushes: bool) -> None:
        """At a jump, a derivative of another side than the value's becomes `wrong`."""
        values, points = question.answers.values, question.points
        assert values is not None
        claims = self._oracle(self._program).truth(points, 0).claims
        strays = self._strays(points, values)
        suspect = strays | (verdicts.outcomes == Outcome.CONVENTION)
        suspect &= (verdicts.outcomes <= Outcome.CONVENTION) & (claims == Claim.SMOOTH).all(1)
        if flushes and (chosen := suspect & strays).any():
            # A value that flushing explains has taken no side.
            suspect[chosen] = self._strays(self._fmt.flush(points[chosen]), values[chosen])
        for i in np.flatnonzero(suspect):
            if not (pieces := self._sides_at(question.points[i]).at_jump):
                continue
            one = question.at(slice(i, i + 1))
            by_value = self._on_each(pieces, replace(one, order=0, answers=Answers(values[[i]])))
            if leaves_the_side_taken(by_value, self._on_each(pieces, one)):
                owed = self._compare(self._oracle(pieces[int(by_value.argmin())]), one)
                verdicts.outcomes[i] = Outcome.WRONG
                verdicts.expected[i], verdicts.entries[i] = owed.expected[0], owed.entries[0]

    def _strays(self, points: Floats, values: Floats) -> np.ndarray:
        truth = self._oracle(self._program).truth(points, 0).numbers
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
        return admits(between, one.points[0], got, one.terms.relative_slack(got[None])[0])

    def _sides_at(self, point: Floats) -> Sides:
        if (key := point.tobytes()) not in self._sides:
            self._sides[key] = sides_at(self._program, self._fmt, point)
        return self._sides[key]

    def _oracle(self, piece: Program) -> Oracle:
        if piece not in self._oracles:
            self._oracles[piece] = Oracle(piece, self._fmt, persistent=False)
        return self._oracles[piece]
