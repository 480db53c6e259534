"""What the grader would say of consecutive inputs. It is asked only where doubt remains."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradharness.exact.arithmetic.float64 import in_float64
from gradharness.exact.oracle.close_calls import tests_of
from gradharness.exact.program.model import Program
from gradharness.exact.truth import OUTSIDE
from gradharness.floats import Floats, Format
from gradharness.judge import rule
from gradharness.judge.retries import WORST_WITHOUT_EDGE_RETRY, Edges, Interpretation
from gradharness.judge.rule import Indices, Mask, Outcomes
from gradharness.sweep import direct
from gradharness.sweep.bounds import Bounds
from gradharness.sweep.exact import ExactPath
from gradharness.sweep.patterns import Span, value_of
from gradharness.sweep.pieces import Method, page_size, pieces_of
from gradharness.sweep.points import Locations, PiecePath, judge_outside
from gradharness.sweep.screen import IN_CACHE, Singles
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import Outcome


@dataclass
class Judgements:
    outcomes: Outcomes
    locations: Locations  # sure only where the outcome is not a pass
    by_mpmath: int = 0


@dataclass
class _Stretch:
    """The part of a batch that lies on one piece. Its arrays are views of the batch's."""

    judge: PiecePath
    span: Span
    got: Singles
    wanted: Mask | None
    outcomes: Outcomes
    locations: Locations


class FastPath:
    def __init__(self, program: Program, fmt: Format, mode: str, flushes: bool) -> None:
        self.program, self.fmt = program, fmt
        self.exact = ExactPath(program, fmt, mode, flushes)
        rounded = self.exact.rounded
        self._rounded = FastPath(rounded, fmt, mode, flushes) if rounded else None
        self._page, self._judges = Span(0, 0), list[PiecePath]()

    def judge(
        self, span: Span, got: Singles, worst: WorstError, wanted: Mask | None = None
    ) -> Judgements:
        """A span within one page. Inputs that are not wanted may be left as passes."""
        outcomes, locations = np.zeros(span.size, np.uint8), np.zeros(span.size, np.int16)
        asked = [np.empty(0, np.intp)]
        with np.errstate(all="ignore"):
            for judge in self._judges_of(span):
                own = judge.piece.span.meet(span)
                part = slice(own.start - span.start, own.stop - span.start)
                mask = None if wanted is None else wanted[part]
                stretch = _Stretch(judge, own, got[part], mask, outcomes[part], locations[part])
                asked += [part.start + left for left in self._rule_on(stretch, worst)]
            if len(chosen := np.unique(np.concatenate(asked))):
                verdicts = self.exact.judge(value_of(self.fmt, span.start + chosen), got[chosen])
                outcomes[chosen], locations[chosen] = verdicts.outcomes, verdicts.locations
                worst.offer(span.start + chosen, verdicts.ulps)
        return Judgements(outcomes, locations, len(chosen))

    def _judges_of(self, span: Span) -> list[PiecePath]:
        if not self._page.meet(span).size:
            size = page_size(self.fmt)
            start = span.start // size * size
            self._page = Span(start, start + size)
            pieces = pieces_of(self.program, self.fmt, self.exact.order, self._page)
            self._judges = [PiecePath(self.exact, piece) for piece in pieces]
        return [judge for judge in self._judges if judge.piece.span.meet(span).size]

    def _rule_on(self, stretch: _Stretch, worst: WorstError) -> Iterator[Indices]:
        """Fills in outcomes and locations, and gives the inputs that it leaves to mpmath."""
        judge, got = stretch.judge, stretch.got
        if np.isinf(judge.first):
            yield np.arange(len(got))
        elif self.exact.mode == "masked":
            yield from self._masked(stretch)
        elif judge.piece.method is Method.OUTSIDE and not judge.moves:
            stretch.locations[:] = self.exact.locations.index(OUTSIDE)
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
            stretch.locations[chosen] = judge.locations(sites)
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
                final = (
                    WORST_WITHOUT_EDGE_RETRY
                    if self._rounded or tests_of(self.program)
                    else Outcome.WRONG
                )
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
            estimate = stretch.judge.judge(patterns, got, doubtful[chosen], worst)
            again = partial(self._judge_again, patterns, got)
            best, last = estimate.bounds.retried(again, self.exact.flushes)
            stretch.outcomes[chosen], stretch.locations[chosen] = best, estimate.locations
            yield chosen[estimate.unsure | (best != last)]

    def _judge_again(
        self, patterns: Indices, got: Floats, interpretation: Interpretation, some: Indices
    ) -> Bounds:
        """Under another interpretation. Only mpmath judges the other side of a close call."""
        patterns, got, bounds = patterns[some], got[some], Bounds.no_claim(len(some))
        if interpretation.edges is Edges.CROSSED:
            x = value_of(self.fmt, patterns)
            x = self.fmt.flush(x) if interpretation.flushed else x
            bounds.best[direct.may_be_close_calls(self.program, self.fmt, x)] = Outcome.PASS
            return bounds
        path = self._rounded if interpretation.edges is Edges.ROUNDED else self
        for judge in path._judges_of(Span(int(patterns[0]), int(patterns[-1]) + 1)) if path else ():
            own = slice(*np.searchsorted(patterns, judge.piece.span))
            if own.start == own.stop:
                continue
            if interpretation.flushed:
                again = judge.judge_flushed(patterns[own], got[own])
            else:
                unmeasured = np.zeros(own.stop - own.start, bool)
                again = judge.judge(patterns[own], got[own], unmeasured, WorstError()).bounds
            bounds.best[own], bounds.worst[own] = again
        return bounds

    def _misplaced_zeros(self, stretch: _Stretch) -> Iterator[Indices]:
        """Values that are, or flush to, a zero of a sign that the spec may not allow."""
        if self.program.negative_zero is None:
            return
        for chosen in _blocks(np.abs(stretch.got) < self.fmt.smallest_normal):
            x = value_of(self.fmt, stretch.span.start + chosen)
            negative = in_float64(x)(self.program.negative_zero)
            if len(chosen := chosen[negative != np.signbit(stretch.got[chosen])]):
                sites, truth = stretch.judge.locate(stretch.span.start + chosen)
                nonzero = (sites == direct.SMOOTH) & ((truth.low > 0) | (truth.high < 0))
                yield chosen[~nonzero & (sites != direct.OUTSIDE)]


def _blocks(mask: Mask) -> Iterator[Indices]:
    indices = np.flatnonzero(mask)
    return (indices[start : start + IN_CACHE] for start in range(0, len(indices), IN_CACHE))
