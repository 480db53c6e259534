"""The judge and the oracle together: whatever the one asks for is fetched from the other."""

from functools import cached_property

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.judge.comparison import Answers, Comparison, Evidence, Terms, Verdicts
from gradharness.judge.retries import Edges, Reading, no_claim, retry
from gradharness.judge.rule import EXACT, Indices, Outcomes, Tolerance
from gradharness.judge.sides import leaves_the_side_taken
from gradharness.oracle.admissible import admits
from gradharness.oracle.claims import AdmissibleSet
from gradharness.oracle.close_calls import Sides, may_jump, sides_at, tests_of
from gradharness.oracle.table import Oracle
from gradharness.program.masks import is_masked
from gradharness.program.model import Program
from gradharness.program.pieces import with_rounded_thresholds
from gradharness.spaces.space import Space
from gradharness.truth import Claim
from gradharness.vocabulary import ORDER, Outcome


class Grader:
    def __init__(
        self, program: Program, fmt: Format, tolerance: Tolerance = EXACT, persistent: bool = True
    ) -> None:
        self.program, self.fmt = program, fmt
        self.terms = Terms(program.args, program.result, fmt, tolerance)
        self.oracle = Oracle(program, fmt, persistent)
        self.persistent = persistent
        self._sides: dict[bytes, Sides] = {}
        self._pieces: dict[Program, Oracle] = {program: self.oracle}

    @cached_property
    def rounded_oracle(self) -> Oracle | None:
        """For the thresholds rounded to the dtype, if that moves any."""
        program = with_rounded_thresholds(self.program, self.fmt)
        return Oracle(program, self.fmt, self.persistent) if program else None

    def save(self) -> None:
        self.oracle.save()
        if rounded := vars(self).get("rounded_oracle"):
            rounded.save()

    def needs_values(self, mode: str) -> bool:
        """Whether the answers of a mode must come with the implementation's values."""
        has_sides = bool(self.program.result.either_sign) or may_jump(self.program)
        return has_sides and mode not in ("value", "masked")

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
            locations = self.oracle.truth(points, 1).locations
            return Verdicts.masked(self.is_input(points), answers.numbers, locations)
        order, terms = ORDER[mode], self.terms._replace(result=result or self.program.result)

        def again(reading: Reading, chosen: Indices) -> Outcomes:
            return self.under(reading, terms, points[chosen], order, answers.at(chosen))

        verdicts = self._compare(self.oracle, terms, points, order, answers)
        retry(verdicts.outcomes, again, flushes)
        if order and answers.values is not None and not terms.result.either_sign:
            self._hold_to_the_side_taken(verdicts, terms, points, order, answers)
        return verdicts

    def is_input(self, points: Floats) -> np.ndarray:
        """The points that are finite but for masks. At the others a spec states a mere limit."""
        return np.asarray(np.isfinite(points).all(axis=1) | is_masked(self.program, points))

    def under(
        self, reading: Reading, terms: Terms, points: Floats, order: int, answers: Answers
    ) -> Outcomes:
        """The outcomes under one other reading of the points, with no retry."""
        outcomes, flushed = no_claim(len(points)), reading.flushed
        points = self.fmt.flush(points) if flushed else points
        if reading.edges is Edges.CROSSED:
            for i in range(len(points)) if tests_of(self.program) else ():
                if (sides := self._sides_at(points[i])).excused:
                    own = terms, points[i : i + 1], order, answers.at(np.array([i])), flushed
                    outcomes[i] = self._across(sides, *own)
        elif oracle := self.rounded_oracle if reading.edges is Edges.ROUNDED else self.oracle:
            outcomes = self._compare(oracle, terms, points, order, answers, flushed).outcomes
        return outcomes

    def _sides_at(self, point: Floats) -> Sides:
        if (key := point.tobytes()) not in self._sides:
            self._sides[key] = sides_at(self.program, self.fmt, point)
        return self._sides[key]

    def _across(
        self, sides: Sides, terms: Terms, point: Floats, order: int, answer: Answers, flushed: bool
    ) -> int:
        """The best that one answer earns across a close call, or between its sides."""
        pieces = list(sides.excused)
        pieces += filter(None, (with_rounded_thresholds(each, self.fmt) for each in sides.excused))
        best = int(self._on_pieces(pieces, terms, point, order, answer, flushed).min())
        if best > Outcome.LOST and order and sides.continuous:
            truths = [self._oracle_of(p).truth(point, order) for p in (self.program, *pieces)]
            corners = np.array([t.numbers.ravel() for t in truths if t.claims.max() <= Claim.SET])
            if len(corners) and np.isfinite(corners).all():
                between = AdmissibleSet(tuple(range(self.program.n)), corners)
                got = answer.numbers.reshape(-1, self.program.n)
                if admits(between, point[0], got, terms.relative_slack(got[None])[0]):
                    return Outcome.CONVENTION
        return best

    def _hold_to_the_side_taken(
        self, verdicts: Verdicts, terms: Terms, points: Floats, order: int, answers: Answers
    ) -> None:
        assert answers.values is not None
        truth = self.oracle.truth(points, 0)
        with np.errstate(all="ignore"):
            strays = np.abs(answers.values - truth.numbers) > self.fmt.eps**0.5 * np.abs(
                truth.numbers
            )
        suspect = strays.any(axis=1) | (verdicts.outcomes == Outcome.CONVENTION)
        suspect &= (verdicts.outcomes <= Outcome.CONVENTION) & (truth.claims == Claim.SMOOTH).all(1)
        for i in np.flatnonzero(suspect):
            if not (pieces := self._sides_at(points[i]).at_jump):
                continue
            point, answer = points[i : i + 1], answers.at(np.array([i]))
            values = self._on_pieces(pieces, terms, point, 0, Answers(answers.values[i : i + 1]))
            if leaves_the_side_taken(values, self._on_pieces(pieces, terms, point, order, answer)):
                taken = self._oracle_of(pieces[int(values.argmin())])
                own = self._compare(taken, terms, point, order, answer)
                verdicts.outcomes[i] = Outcome.WRONG
                verdicts.expected[i], verdicts.entries[i] = own.expected[0], own.entries[0]

    def _on_pieces(
        self,
        pieces: list[Program],
        terms: Terms,
        point: Floats,
        order: int,
        answer: Answers,
        flushed: bool = False,
    ) -> Outcomes:
        """One answer's outcome on each piece. A piece with no number there makes no claim."""
        outcomes = no_claim(len(pieces))
        for index, oracle in enumerate(map(self._oracle_of, pieces)):
            if oracle.truth(point, order).claims.max() <= Claim.SET:
                (outcomes[index],) = self._compare(
                    oracle, terms, point, order, answer, flushed
                ).outcomes
        return outcomes

    def _oracle_of(self, piece: Program) -> Oracle:
        if piece not in self._pieces:
            self._pieces[piece] = Oracle(piece, self.fmt, persistent=False)
        return self._pieces[piece]

    def _compare(
        self,
        oracle: Oracle,
        terms: Terms,
        points: Floats,
        order: int,
        answers: Answers,
        flushed: bool = False,
    ) -> Verdicts:
        truths = {needed: oracle.truth(points, needed) for needed in terms.orders_needed(order)}
        comparison = Comparison(terms, points, truths, answers, flushed)
        at_edges, sound, got = (
            comparison.needs_admission,
            comparison.needs_invariants,
            comparison.got,
        )
        evidence = Evidence(
            oracle.envelopes(points[comparison.needs_envelope], order),
            self.oracle.usual(points[comparison.needs_usual], order, terms.result),
            oracle.admitted(points[at_edges], got[at_edges], terms.relative_slack(got[at_edges])),
            oracle.breaks_invariant(points[sound], got[sound], terms.invariant_slack),
        )
        return comparison.verdicts(evidence)
