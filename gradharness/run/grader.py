"""The judge and the oracle together: whatever the one asks for is fetched from the other."""

from functools import cached_property

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Answers, Comparison, Evidence, Terms, Verdicts
from gradharness.judge.retries import Edges, Reading, no_claim, retry
from gradharness.judge.rule import EXACT, Indices, Outcomes, Tolerance
from gradharness.oracle.close_calls import CloseCalls
from gradharness.oracle.table import Oracle
from gradharness.program.model import Program
from gradharness.spaces.space import Space
from gradharness.vocabulary import ORDER


class Grader:
    def __init__(
        self, program: Program, fmt: Format, tolerance: Tolerance = EXACT, persistent: bool = True
    ) -> None:
        self.program, self.fmt = program, fmt
        self.terms = Terms(program.args, program.result, fmt, tolerance)
        self.oracle = Oracle(program, fmt, persistent)
        self.persistent = persistent

    @cached_property
    def rounded_oracle(self) -> Oracle | None:
        """For the parameters' edges rounded to the dtype, if that moves any."""
        program = self.program.with_rounded_edges(self.fmt)
        return Oracle(program, self.fmt, self.persistent) if program else None

    @cached_property
    def _close_calls(self) -> CloseCalls:
        return CloseCalls(self.program, self.fmt)

    def save(self) -> None:
        self.oracle.save()
        if rounded := vars(self).get("rounded_oracle"):
            rounded.save()

    def judge(
        self,
        points: Floats,
        mode: str,
        answers: Answers,
        flushes: bool = False,
        result: Space | None = None,
    ) -> Verdicts:
        """Points have shape (p, n), and the answers the shape that a backend gives the mode.

        `result` is the space in which they came, if that parts the program's result further.
        """
        if mode == "masked":
            return Verdicts.masked(points, answers.numbers, self.oracle.truth(points, 1).locations)
        order, terms = ORDER[mode], self.terms._replace(result=result or self.program.result)

        def again(reading: Reading, chosen: Indices) -> Outcomes:
            return self.under(reading, terms, points[chosen], order, answers.at(chosen))

        verdicts = _compare(self.oracle, terms, points, order, answers)
        retry(verdicts.outcomes, again, flushes)
        return verdicts

    def under(
        self, reading: Reading, terms: Terms, points: Floats, order: int, answers: Answers
    ) -> Outcomes:
        """The outcomes under one other reading of the points, with no retry."""
        oracle = self.rounded_oracle if reading.edges is Edges.ROUNDED else self.oracle
        if reading.edges is Edges.CROSSED:
            points = self._close_calls.across(points)
        if reading.flushed:
            points = self.fmt.flush(points)
        outcomes, chosen = no_claim(len(points)), np.flatnonzero(~np.isnan(points[:, 0]))
        if oracle and len(chosen):
            own = points[chosen], order, answers.at(chosen)
            outcomes[chosen] = _compare(oracle, terms, *own, reading.flushed).outcomes
        return outcomes


def _compare(
    oracle: Oracle,
    terms: Terms,
    points: Floats,
    order: int,
    answers: Answers,
    flushed: bool = False,
) -> Verdicts:
    truths = {needed: oracle.truth(points, needed) for needed in terms.orders_needed(order)}
    comparison = Comparison(terms, points, truths, answers, flushed)
    at_edges, sound, got = comparison.needs_admission, comparison.needs_invariants, comparison.got
    evidence = Evidence(
        oracle.envelopes(points[comparison.needs_envelope], order),
        oracle.admitted(points[at_edges], got[at_edges]),
        oracle.breaks_invariant(points[sound], got[sound]),
    )
    return comparison.verdicts(evidence)
