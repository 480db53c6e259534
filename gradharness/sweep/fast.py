"""What the referee would say of consecutive inputs. It is asked only where doubt remains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradharness.arithmetic.float64 import in_float64
from gradharness.floats import Floats, Format
from gradharness.judge import rule
from gradharness.judge.rule import Mask, Outcomes
from gradharness.oracle.point import OUTSIDE
from gradharness.spec.problem import Problem
from gradharness.sweep import direct
from gradharness.sweep.atlas import Method, chart, page_size
from gradharness.sweep.bounds import Bounds
from gradharness.sweep.exact import ExactJudge
from gradharness.sweep.patterns import Indices, Span, value_of
from gradharness.sweep.points import Places, PointJudge, judge_outside
from gradharness.sweep.screen import IN_CACHE, Singles
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import Outcome


@dataclass
class Rulings:
    outcomes: Outcomes
    places: Places  # sure only where the outcome is not a pass
    by_mpmath: int = 0


@dataclass
class _Stretch:
    """The part of a batch that lies on one piece. Its arrays are views of the batch's."""

    judge: PointJudge
    span: Span
    got: Singles
    wanted: Mask | None
    outcomes: Outcomes
    places: Places


class FastJudge:
    def __init__(self, problem: Problem, fmt: Format, mode: str, flushes: bool) -> None:
        self.problem, self.fmt = problem, fmt
        self.exact = ExactJudge(problem, fmt, mode, flushes)
        rounded = self.exact.rounded
        self._rounded = FastJudge(rounded, fmt, mode, flushes) if rounded else None
        self._page, self._judges = Span(0, 0), list[PointJudge]()

    def judge(
        self, span: Span, got: Singles, worst: WorstError, wanted: Mask | None = None
    ) -> Rulings:
        """A span within one page. Inputs that are not wanted may be left as passes."""
        outcomes, places = np.zeros(span.size, np.uint8), np.zeros(span.size, np.int16)
        asked = [np.empty(0, np.intp)]
        with np.errstate(all="ignore"):
            for judge in self._judges_of(span):
                own = judge.piece.span.meet(span)
                part = slice(own.start - span.start, own.stop - span.start)
                mask = None if wanted is None else wanted[part]
                stretch = _Stretch(judge, own, got[part], mask, outcomes[part], places[part])
                asked += [part.start + left for left in self._rule_on(stretch, worst)]
            if len(chosen := np.unique(np.concatenate(asked))):
                verdicts = self.exact.judge(value_of(self.fmt, span.start + chosen), got[chosen])
                outcomes[chosen], places[chosen] = verdicts.outcomes, verdicts.places
                worst.offer(span.start + chosen, verdicts.ulps)
        return Rulings(outcomes, places, len(chosen))

    def _judges_of(self, span: Span) -> list[PointJudge]:
        if not self._page.meet(span).size:
            size = page_size(self.fmt)
            start = span.start // size * size
            self._page = Span(start, start + size)
            pieces = chart(self.problem, self.fmt, self.exact.order, self._page)
            self._judges = [PointJudge(self.exact, piece) for piece in pieces]
        return [judge for judge in self._judges if judge.piece.span.meet(span).size]

    def _rule_on(self, stretch: _Stretch, worst: WorstError) -> Iterator[Indices]:
        """Fills in outcomes and places, and gives the inputs that it leaves to mpmath."""
        judge, got = stretch.judge, stretch.got
        if np.isinf(judge.first):
            yield np.arange(len(got))
        elif self.exact.mode == "masked":
            yield from self._masked(stretch)
        elif judge.piece.method is Method.OUTSIDE and not judge.moves:
            stretch.places[:] = self.exact.places.index(OUTSIDE)
            if not np.isnan(got).all():
                stretch.outcomes[:] = judge_outside(got)
        else:
            if left := self._sift(stretch, worst):
                yield from self._one_by_one(stretch, *left, worst)
            if self.exact.order == 0:
                yield from self._misplaced_zeros(stretch)

    def _masked(self, stretch: _Stretch) -> Iterator[Indices]:
        judge = stretch.judge
        if (stretch.got == 0).all():
            return
        stretch.outcomes[:] = rule.judge_masked(stretch.got)
        for chosen in () if judge.smooth else _blocks(stretch.outcomes != Outcome.PASS):
            sites = judge.locate(stretch.span.start + chosen)[0]
            stretch.places[chosen] = judge.places(sites)
            if judge.piece.method is Method.ROUGH:
                yield chosen[sites == direct.UNSURE]

    def _sift(self, stretch: _Stretch, worst: WorstError) -> tuple[Mask, Mask] | None:
        """Which outcomes, and which ULP errors, the screen leaves open."""
        judge, span = stretch.judge, stretch.span
        left, part = None, slice(0, 0)
        if judge.piece.curve:
            width = judge.screen.width
            start, stop = -(-span.start // width) * width, span.stop // width * width
            if start < stop:
                part = slice(start - span.start, stop - span.start)
                # Beyond this outcome the referee has a second way to judge.
                final = Outcome.HAZARD if self._rounded else Outcome.WRONG
                left = judge.screen.sift(
                    (start - judge.piece.span.start) // width,
                    stretch.got[part].reshape(-1, width),
                    stretch.outcomes[part].reshape(-1, width),
                    worst,
                    judge.flushes,
                    Outcome.PASS if judge.moves else final,
                )
        if part == slice(0, span.size):
            return left and (left[0].ravel(), left[1].ravel())
        masks = np.ones((2, span.size), bool)
        masks[:, part] = np.reshape(left, (2, -1)) if left else False
        return masks[0], masks[1]

    def _one_by_one(
        self, stretch: _Stretch, pending: Mask, doubtful: Mask, worst: WorstError
    ) -> Iterator[Indices]:
        left = pending | doubtful
        for chosen in _blocks(left if stretch.wanted is None else left & stretch.wanted):
            got, patterns = stretch.got[chosen].astype(np.float64), stretch.span.start + chosen
            opinion = stretch.judge.judge(patterns, got, doubtful[chosen], worst)
            if self._rounded:
                self._rounded._improve(patterns, got, opinion.bounds)
            best, last = opinion.bounds
            stretch.outcomes[chosen], stretch.places[chosen] = best, opinion.places
            yield chosen[opinion.unsure | (best != last)]

    def _improve(self, patterns: Indices, got: Floats, bounds: Bounds) -> None:
        """Judge again, with this problem's edges, what fails with the unrounded ones."""
        failing = np.flatnonzero((bounds.worst > Outcome.HAZARD) & (bounds.worst <= Outcome.WRONG))
        if not len(failing):
            return
        for judge in self._judges_of(Span(int(patterns[0]), int(patterns[-1]) + 1)):
            if len(chosen := failing[slice(*np.searchsorted(patterns[failing], judge.piece.span))]):
                none = np.zeros(len(chosen), bool)
                again = judge.judge(patterns[chosen], got[chosen], none, WorstError())
                bounds.improve(chosen, again.bounds, Outcome.CONVENTION)

    def _misplaced_zeros(self, stretch: _Stretch) -> Iterator[Indices]:
        """Values that are, or flush to, a zero of a sign that the spec may not allow."""
        if self.problem.negative_zero is None:
            return
        for chosen in _blocks(np.abs(stretch.got) < self.fmt.smallest_normal):
            x = value_of(self.fmt, stretch.span.start + chosen)
            negative = in_float64(x)(self.problem.negative_zero)
            if len(chosen := chosen[negative != np.signbit(stretch.got[chosen])]):
                sites, truth = stretch.judge.locate(stretch.span.start + chosen)
                nonzero = (sites == direct.SMOOTH) & ((truth.low > 0) | (truth.high < 0))
                yield chosen[~nonzero & (sites != direct.OUTSIDE)]


def _blocks(mask: Mask) -> Iterator[Indices]:
    indices = np.flatnonzero(mask)
    return (indices[start : start + IN_CACHE] for start in range(0, len(indices), IN_CACHE))
