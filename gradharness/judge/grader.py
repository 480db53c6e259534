"""The judge and the oracle together: whatever the one asks for is fetched from the other."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gradharness.exact.oracle.close_calls import is_at_end_of_domain, may_jump
from gradharness.exact.oracle.singular import is_as_large_as_beside, is_beside_singularity
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.program.masks import is_masked
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import with_rounded_thresholds
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format
from gradharness.judge.close_calls import CloseCalls
from gradharness.judge.comparison import Answers, Comparison, Criteria, Evidence, Question, Verdicts
from gradharness.judge.retries import Edges, Interpretation, no_claim, retry
from gradharness.judge.rule import EXACT, Outcomes, Tolerance
from gradharness.judge.without_a_spec import (
    excuse_rounding,
    judge_without_value,
    leave_ill_conditioned,
)
from gradharness.vocabulary import ORDER, Outcome


class Grader:
    def __init__(
        self, program: Program, fmt: Format, tolerance: Tolerance = EXACT, persistent: bool = True
    ) -> None:
        self.program, self.fmt = program, fmt
        self.criteria = Criteria(program.args, program.result, program.depends, fmt, tolerance)
        self.oracle = Oracle(program, fmt, persistent)
        self.persistent = persistent
        self.computed_as = [program]  # and the function's own trace, if another one is its spec
        self._close_calls = CloseCalls(self.oracle, self._compare, persistent)
        self._related: dict[Hashable, Grader] = {}

    @cached_property
    def rounded_oracle(self) -> Oracle | None:
        """For the thresholds rounded to the dtype, if that moves any."""
        program = with_rounded_thresholds(self.program, self.fmt)
        return Oracle(program, self.fmt, self.persistent) if program else None

    def save(self) -> None:
        self.oracle.save()
        self._close_calls.save()
        if rounded := vars(self).get("rounded_oracle"):
            rounded.save()
        for grader in self._related.values():
            grader.save()

    def of_related(self, key: Hashable, derive: Callable[[Program], Program]) -> "Grader":
        """The grader of a program that is derived from this one. It is saved with this one."""
        if key not in self._related:
            program, tolerance = derive(self.program), self.criteria.tolerance
            self._related[key] = Grader(program, self.fmt, tolerance, self.persistent)
        return self._related[key]

    def needs_values(self, mode: str) -> bool:
        """Whether the answers of a mode must come with the implementation's values."""
        has_sides = bool(self.program.result.either_sign) or may_jump(self.program)
        return (has_sides or self.program.example is not None) and mode not in ("value", "masked")

    def judge(
        self,
        points: Floats,
        mode: str,
        answers: Answers,
        flushes: bool = False,
        result: Space | None = None,
        answer_format: Format | None = None,
    ) -> Verdicts:
        """Points have shape (p, n), and the answers the shape that a backend gives the mode.

        `result` is the space in which they came, if that parts the program's result further.
        `answer_format` is their range, if that is not the points'.
        """
        if mode == "masked":
            locations = self.oracle.truth(points, 1).locations
            return Verdicts.masked(self.is_input(points), answers.numbers, locations)
        criteria = self.criteria._replace(
            result=result or self.program.result, fmt=answer_format or self.fmt
        )
        question = Question(criteria, points, ORDER[mode], answers)
        verdicts = self._compare(self.oracle, question)
        retry(verdicts.outcomes, lambda how, chosen: self.under(how, question.at(chosen)), flushes)
        if self.program.example is not None:
            excuse_rounding(self.computed_as, self.oracle, question, verdicts)
            leave_ill_conditioned(self.oracle, question, verdicts)
        if flushes:
            self._excuse_flushed_to_no_claim(verdicts, question)
        has_sides = may_jump(self.program) and not criteria.result.either_sign
        if question.order and answers.values is not None and has_sides:
            self._close_calls.hold_to_the_side_taken(verdicts, question, flushes)
        if not self.program.args.entrywise:
            self._leave_singular_undecided(verdicts, question)
        if self.program.example is not None:
            judge_without_value(self.oracle, question, verdicts)
        return verdicts

    def _excuse_flushed_to_no_claim(self, verdicts: Verdicts, question: Question) -> None:
        """The implementation saw another point, where nobody can say what is right."""
        is_moved = (self.fmt.flush(question.points) != question.points).any(axis=1)
        is_fault = np.isin(verdicts.outcomes, (Outcome.NONFINITE, Outcome.WRONG))
        if len(chosen := np.flatnonzero(is_moved & is_fault)):
            there = self.under(Interpretation(flushed=True), question.at(chosen))
            verdicts.outcomes[chosen[there == Outcome.UNSPECIFIED]] = Outcome.UNSPECIFIED

    def _leave_singular_undecided(self, verdicts: Verdicts, question: Question) -> None:
        """Within 2 ULP of a singularity, the truths spread over all numbers and beyond."""
        faults = (Outcome.HAZARD, Outcome.NONFINITE, Outcome.WRONG)
        for index in np.flatnonzero(np.isin(verdicts.outcomes, faults)):
            point, got = question.points[index], np.abs(verdicts.got[index]).max()
            is_at_pole = np.isinf(verdicts.expected[index]).any() and np.isfinite(got)
            # A pole of the gradient alone explains a wrong number, but no NaN.
            order = int(verdicts.outcomes[index] == Outcome.WRONG)
            if is_beside_singularity(self.oracle, point, order) or (
                is_at_pole and is_as_large_as_beside(self.oracle, point, question.order, got)
            ):
                verdicts.outcomes[index] = Outcome.UNSPECIFIED

    def is_input(self, points: Floats) -> np.ndarray:
        """The points that are finite but for masks. At the others a spec states a mere limit."""
        return np.asarray(np.isfinite(points).all(axis=1) | is_masked(self.program, points))

    def may_raise(self, points: Floats) -> np.ndarray:
        """Outside the domain or within rounding of that, and at a mask that leaves no value."""
        claims = self.oracle.truth(points, 0).claims[:, 0]
        is_void = (claims == Claim.UNDEFINED) & is_masked(self.program, points)
        allowed = np.asarray((claims == Claim.OUTSIDE) | is_void)
        for index in np.flatnonzero(~allowed):
            allowed[index] = is_at_end_of_domain(self.program, self.fmt, points[index])
        return allowed

    def under(self, interpretation: Interpretation, question: Question) -> Outcomes:
        """The outcomes under one other interpretation of the points, with no retry."""
        if interpretation.flushed:
            question = replace(question, points=self.fmt.flush(question.points), flushed=True)
        if interpretation.edges is Edges.CROSSED:
            return self._close_calls.across(question)
        oracle = self.rounded_oracle if interpretation.edges is Edges.ROUNDED else self.oracle
        return (
            self._compare(oracle, question).outcomes if oracle else no_claim(len(question.points))
        )

    def _compare(self, oracle: Oracle, question: Question) -> Verdicts:
        criteria, points, order = question.criteria, question.points, question.order
        truths = {needed: oracle.truth(points, needed) for needed in criteria.orders_needed(order)}
        comparison = Comparison(question, truths)
        at_edges, sound, got = (
            comparison.needs_admission,
            comparison.needs_invariants,
            comparison.got,
        )
        evidence = Evidence(
            oracle.envelopes(points[comparison.needs_envelope], order),
            self.oracle.scale(points[comparison.needs_scale], order, criteria.result),
            oracle.admitted(
                points[at_edges], got[at_edges], criteria.relative_slack(got[at_edges])
            ),
            oracle.breaks_invariant(points[sound], got[sound], criteria.invariant_slack),
        )
        return comparison.verdicts(evidence)
