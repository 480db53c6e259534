"""What the referee would say of consecutive inputs. It is asked only where the error leaves doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.judge import rule
from gradharness.judge.referee import Answers, Referee, Verdicts
from gradharness.judge.rule import Mask, Outcomes
from gradharness.oracle.claims import Claim
from gradharness.oracle.point import OUTSIDE, UNDECIDED, places
from gradharness.spec.problem import LoweredEdge, Problem
from gradharness.sweep import direct
from gradharness.sweep.atlas import Method, Piece, chart, page_size
from gradharness.sweep.bounds import (
    Bounds,
    Hull,
    Range,
    is_close,
    outcome_bounds,
    ulp_bounds,
    ulp_ceiling,
)
from gradharness.sweep.neighbours import Neighbours
from gradharness.sweep.patterns import Indices, Span, value_of
from gradharness.sweep.screen import IN_CACHE, Screen, Singles
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import ORDER, Outcome

Places = NDArray[np.int16]

_THREE_SHIFTS = ((0, -4), (2, -2), (4, None))
_REMEMBERED = 1 << 17  # points that one referee may hold in memory


@dataclass
class Rulings:
    outcomes: Outcomes
    places: Places  # into `Oracle.places`; sure only where the outcome is not a pass
    by_mpmath: int = 0


@dataclass
class _Open:
    """Some inputs of one piece, on their way to an outcome."""

    bounds: Bounds
    places: Places
    unsure: Mask  # only mpmath can place it, or measure its error


class FastJudge:
    def __init__(self, problem: Problem, fmt: Format, mode: str, flushes: bool) -> None:
        self.problem, self.fmt, self.mode, self.flushes = problem, fmt, mode, flushes
        self.order, self.places = ORDER[mode], places(problem)
        self._page, self._pieces = Span(0, 0), list[_PieceJudge]()
        self._referee, self._asked = Referee(problem, fmt, persistent=False), 0

    @cached_property
    def rounded(self) -> "FastJudge | None":
        other = self._referee.rounded
        return other and FastJudge(other.problem, self.fmt, self.mode, self.flushes)

    def referee(self, points: int) -> Referee:
        self._asked += points
        if self._asked > _REMEMBERED:
            self._referee, self._asked = Referee(self.problem, self.fmt, persistent=False), points
        return self._referee

    def exactly(self, x: Floats, got: Floats) -> Verdicts:
        answers = self.answers(got)
        return self.referee(len(x)).judge(x[:, None], self.mode, answers, self.flushes)

    def answers(self, got: Floats) -> Answers:
        return Answers(got.astype(np.float64).reshape(-1, *self.problem.shape(self.order)))

    def judge(
        self, span: Span, got: Singles, worst: WorstError, wanted: Mask | None = None
    ) -> Rulings:
        """A span within one page. Inputs that are not wanted may be left as passes."""
        rulings = Rulings(np.zeros(span.size, np.uint8), np.zeros(span.size, np.int16))
        asked = [np.empty(0, np.intp)]
        with np.errstate(all="ignore"):
            for piece in self.pieces(span):
                own = piece.span.meet(span)
                part = slice(own.start - span.start, own.stop - span.start)
                view = Rulings(rulings.outcomes[part], rulings.places[part])
                left = piece.judge(
                    own, got[part], view, worst, None if wanted is None else wanted[part]
                )
                asked += [part.start + indices for indices in left]
        if len(chosen := np.unique(np.concatenate(asked))):
            verdicts = self.exactly(value_of(self.fmt, span.start + chosen), got[chosen])
            rulings.outcomes[chosen], rulings.places[chosen] = verdicts.outcomes, verdicts.places
            rulings.by_mpmath = len(chosen)
            worst.offer(span.start + chosen, verdicts.ulps)
        return rulings

    def pieces(self, span: Span) -> list["_PieceJudge"]:
        if not self._page.meet(span).size:
            size = page_size(self.fmt)
            self._page = Span(span.start // size * size, (span.start // size + 1) * size)
            charted = chart(self.problem, self.fmt, self.order, self._page)
            self._pieces = [_PieceJudge(self, piece) for piece in charted]
        return [p for p in self._pieces if p.span.start < span.stop and span.start < p.span.stop]


class _PieceJudge:
    def __init__(self, owner: FastJudge, piece: Piece) -> None:
        self._owner, self._piece, self.span = owner, piece, piece.span
        self._problem, self._fmt, self._order = owner.problem, owner.fmt, owner.order
        self._first = float(value_of(self._fmt, piece.span.start))
        self._smooth = piece.method in (Method.CURVE, Method.SMOOTH)
        # Flushing moves a subnormal input to zero, and only the numbers of any other.
        self._moves = owner.flushes and abs(self._first) < self._fmt.smallest_normal
        self._flushes = owner.flushes and not self._moves

    @cached_property
    def _neighbours(self) -> Neighbours:
        ulp = float(self._fmt.ulp(self._first))
        return Neighbours(self._problem, self._fmt, self._order, ulp, self._smooth)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._fmt, self._piece, self._neighbours)

    def judge(
        self, span: Span, got: Singles, rulings: Rulings, worst: WorstError, wanted: Mask | None
    ) -> Iterator[Indices]:
        """Fills in the rulings, and gives the inputs that it leaves to mpmath."""
        owner, method = self._owner, self._piece.method
        if np.isinf(self._first):
            yield np.arange(span.size)
        elif owner.mode == "masked":
            yield from self._masked(span, got, rulings)
        elif method is Method.OUTSIDE and not self._moves:
            rulings.places[:] = owner.places.index(OUTSIDE)
            if not (nan := np.isnan(got)).all():
                rulings.outcomes[:] = rule.judge_without_number(got, np.uint8(Claim.OUTSIDE))
        else:
            pending, doubtful = self._sift(span, got, rulings.outcomes, worst)
            if pending is not None:
                left = pending | doubtful
                indices = np.flatnonzero(left if wanted is None else left & wanted)
                for start in range(0, len(indices), IN_CACHE):
                    chosen = indices[start : start + IN_CACHE]
                    answers, patterns = got[chosen].astype(np.float64), span.start + chosen
                    state = self.bound(patterns, answers, doubtful[chosen], worst)
                    self._with_rounded_edges(patterns, answers, state.bounds)
                    rulings.outcomes[chosen], rulings.places[chosen] = state.bounds[0], state.places
                    yield chosen[state.unsure | (state.bounds.best != state.bounds.worst)]
            if self._order == 0 and self._problem.negative_zero:
                yield self._misplaced_zeros(span, got)

    def _masked(self, span: Span, got: Singles, rulings: Rulings) -> Iterator[Indices]:
        if not len(chosen := np.flatnonzero(got)):
            return
        rulings.outcomes[:] = rule.judge_masked(got)
        if not self._smooth:
            sites = self._locate(span.start + chosen)[0]
            rulings.places[chosen] = self._places(sites)
            yield chosen[(sites == direct.UNSURE) & (self._piece.method is Method.ROUGH)]

    def _sift(
        self, span: Span, got: Singles, outcomes: Outcomes, worst: WorstError
    ) -> tuple[Mask, Mask] | tuple[None, None]:
        """Which outcomes, and which ULP errors, the quick stages leave open."""
        left = None
        part = slice(0, 0)
        if self._piece.curve:
            width = self._screen.width
            start, stop = -(-span.start // width) * width, span.stop // width * width
            if start < stop:
                part = slice(start - span.start, stop - span.start)
                final = Outcome.HAZARD if self._owner.rounded else Outcome.WRONG
                left = self._screen.sift(
                    (start - self.span.start) // width,
                    got[part].reshape(-1, width),
                    outcomes[part].reshape(-1, width),
                    worst,
                    self._flushes,
                    Outcome.PASS if self._moves else final,
                )
        if part == slice(0, span.size):
            return (None, None) if left is None else (left[0].ravel(), left[1].ravel())
        masks = np.ones((2, span.size), bool)
        masks[:, part] = False if left is None else np.reshape(left, (2, -1))
        return masks[0], masks[1]

    def _locate(self, patterns: Indices) -> tuple[NDArray[np.int16], Range]:
        method = self._piece.method
        if method is Method.CURVE:
            (truth,) = self._screen.tiles.near(patterns - self.span.start, (0,))
            return np.full(len(patterns), direct.SMOOTH, np.int16), truth
        if method in (Method.OUTSIDE, Method.UNDECIDED):
            site = direct.OUTSIDE if method is Method.OUTSIDE else direct.UNSURE
            return np.full(len(patterns), site, np.int16), Range(*np.zeros((2, len(patterns))))
        return self._neighbours.truth(value_of(self._fmt, patterns))

    def _places(self, sites: NDArray[np.int16]) -> Places:
        edges = [f"edge:{edge.edge.name}" for edge in self._problem.edges]
        names = [*edges, UNDECIDED, OUTSIDE, None]  # the other sites count from the end
        return np.array([self._owner.places.index(name) for name in names], np.int16)[sites]

    def bound(self, patterns: Indices, got: Floats, measure: Mask, worst: WorstError) -> _Open:
        """As the referee judges before it rounds any edge. Some ULP errors are measured too."""
        count = len(patterns)
        bounds = Bounds(np.zeros(count, np.uint8), np.zeros(count, np.uint8))
        state = _Open(bounds, np.zeros(count, np.int16), np.zeros(count, bool))
        numbered, truth = np.arange(count), None
        if not self._piece.curve:
            sites, truth = self._locate(patterns)
            if (sites != direct.SMOOTH).any():
                state.places = self._places(sites)
                numbered = np.flatnonzero(self._off_pieces(patterns, got, sites, state, worst))
        off = np.zeros(count, bool)
        off[numbered] = True
        if len(chosen := np.flatnonzero(off & measure)):
            own = self._locate(patterns[chosen])[1] if truth is None else _part(truth, chosen)
            ceiling = ulp_ceiling(self._fmt, got[chosen], own)
            off[chosen] = ~(ceiling <= rule.ULPS)
            if len(finer := np.flatnonzero(~(ceiling <= worst.ulps) & ~np.isnan(got[chosen]))):
                chosen, answers = chosen[finer], got[chosen[finer]]
                ulps = ulp_bounds(self._fmt, Range(answers, answers), own.at(finer))
                state.unsure[chosen] = worst.consider(patterns[chosen], ulps)
                off[chosen] = (ulps.high > rule.ULPS) | (ulps.high < 0)
        if truth and self._smooth and patterns[-1] - patterns[0] == count - 1 > 4 and off.any():
            # Of consecutive inputs, each has the ends of its hull two places away.
            ends = Hull.of(*(Range(truth.low[i:j], truth.high[i:j]) for i, j in _THREE_SHIFTS))
            held = (ends.low.high <= got[2:-2]) & (got[2:-2] <= ends.high.low)
            off[2:-2] &= ~(held & is_close(self._fmt, got, truth)[2:-2])
        if len(chosen := np.flatnonzero(off)):
            own = None if truth is None else truth.at(chosen)
            bounds.best[chosen], bounds.worst[chosen] = self._by_rule(
                patterns[chosen], got[chosen], own
            )
            # On an edge a hull has rules of its own.
            lost = chosen[state.places[chosen] != 0]
            bounds.best[lost], bounds.worst[lost] = Outcome.PASS, Outcome.UNSPECIFIED
        if self._moves and self._piece.method is not Method.UNDECIDED:
            self._at_zero(got, bounds)
        return state

    def _by_rule(self, patterns: Indices, got: Floats, truth: Range | None) -> Bounds:
        fmt, neighbours, hull = self._fmt, self._neighbours, None
        x = value_of(fmt, patterns)
        if truth is None:
            truth, hull = self._screen.truth_and_hull(patterns - self.span.start)
        passes = is_close(fmt, got, truth)
        if hull:
            passes &= (hull.low.high <= got) & (got <= hull.high.low)
        elif len(close := np.flatnonzero(passes)):
            passes[close] = neighbours.surely_hold(x[close], truth.at(close), got[close])
        bounds = Bounds(np.zeros(len(got), np.uint8), np.zeros(len(got), np.uint8))
        left = np.flatnonzero(~passes)
        for thorough in (False, True) if neighbours.coarse and not hull else (True,):
            if len(left):
                answers, own = got[left], _part(truth, left)
                ends = hull.at(left) if hull else neighbours.hull(x[left], own, thorough)
                best, worst = outcome_bounds(fmt, Range(answers, answers), own, ends, self._flushes)
                bounds.best[left], bounds.worst[left] = best, worst
                left = left[best != worst]
        return bounds

    def _off_pieces(
        self,
        patterns: Indices,
        got: Floats,
        sites: NDArray[np.int16],
        state: _Open,
        worst: WorstError,
    ) -> Mask:
        """Deals with what lies on no smooth piece. Gives the inputs whose truth is the formula's."""
        best, last = state.bounds
        numbered = sites == direct.SMOOTH
        for site in range(int(sites.min()), int(sites.max()) + 1):
            if site == direct.SMOOTH or not len(chosen := np.flatnonzero(sites == site)):
                continue
            edge = self._problem.edges[site] if site >= 0 else None
            if site == direct.OUTSIDE:
                outcomes = rule.judge_without_number(got[chosen], np.uint8(Claim.OUTSIDE))
                best[chosen] = last[chosen] = outcomes
            elif self._piece.method is Method.UNDECIDED:
                best[chosen] = last[chosen] = Outcome.UNSPECIFIED
            elif edge and self._is_uniform(edge):
                answers, firsts, inverse = _distinct(got[chosen])
                x = np.full(len(answers), value_of(self._fmt, patterns[chosen[0]]))
                verdicts = self._owner.exactly(x, answers)
                best[chosen] = last[chosen] = verdicts.outcomes[inverse]
                worst.offer(patterns[chosen[firsts]], verdicts.ulps)
            elif edge and self._order == 0 and edge.edge.kind == "jump" and not self._states_value:
                numbered[chosen] = True
            else:
                last[chosen], state.unsure[chosen] = Outcome.UNSPECIFIED, True
        return numbered

    @cached_property
    def _states_value(self) -> bool:
        return any(e.edge.value for e in self._problem.edges if e.edge.kind != "at_infinity")

    def _is_uniform(self, edge: LoweredEdge) -> bool:
        """Whether the referee expects the same at every point of an edge."""
        finite = [each for each in self._problem.edges if each.edge.kind != "at_infinity"]
        if self._owner.rounded or self._moves or (self._order == 0 and len(finite) > 1):
            return False
        if self._order == 0:
            return edge.edge.kind == "pole" and not (
                edge.edge.value and edge.formulas.nodes(0)[0].variables
            )
        if edge.edge.kind not in ("kink", "jump", "removable") or (
            self._order == 2 and edge.edge.kind != "removable"
        ):
            return True
        nodes = [*edge.formulas.nodes(1), *(node for corner in edge.corners for node in corner)]
        return (
            edge.edge.kind != "removable"
            and not edge.admissible
            and not any(n.variables for n in nodes)
        )

    def _at_zero(self, got: Floats, bounds: Bounds) -> None:
        if len(chosen := np.flatnonzero(bounds.worst > Outcome.FLUSHED)):
            answers, _, inverse = _distinct(self._fmt.flush(got[chosen]))
            zeros = np.full((len(answers), 1), np.copysign(0.0, self._first))
            again = self._owner.referee(1).once(
                zeros, self._order, self._owner.answers(answers), True
            )
            bounds.improve(chosen, Bounds(*[again.outcomes[inverse]] * 2), Outcome.FLUSHED)

    def _with_rounded_edges(self, patterns: Indices, got: Floats, bounds: Bounds) -> None:
        other = self._owner.rounded
        failing = np.flatnonzero((bounds.worst > Outcome.HAZARD) & (bounds.worst <= Outcome.WRONG))
        if not other or not len(failing):
            return
        for piece in other.pieces(Span(int(patterns[failing[0]]), int(patterns[failing[-1]]) + 1)):
            chosen = failing[slice(*np.searchsorted(patterns[failing], piece.span))]
            if len(chosen):
                measure = np.zeros(len(chosen), bool)
                again = piece.bound(patterns[chosen], got[chosen], measure, WorstError()).bounds
                bounds.improve(chosen, again, Outcome.CONVENTION)

    def _misplaced_zeros(self, span: Span, got: Singles) -> Indices:
        """Answers that are, or flush to, a zero of a sign that the spec may not allow."""
        chosen = np.flatnonzero(np.abs(got) < self._fmt.smallest_normal)
        if not len(chosen) or not self._problem.negative_zero:
            return chosen
        x = value_of(self._fmt, span.start + chosen)
        negative = direct.Evaluator(x)(self._problem.negative_zero)
        chosen = chosen[negative != np.signbit(got[chosen])]
        if not len(chosen):
            return chosen
        truth = self._locate(span.start + chosen)[1]
        return chosen[~((truth.low > 0) | (truth.high < 0))]


def _part(numbers: Range, chosen: Indices) -> Range:
    return numbers if len(chosen) == len(numbers.low) else numbers.at(chosen)


def _distinct(got: Floats) -> tuple[Floats, Indices, Indices]:
    """The different answers, where each first occurs, and which of them each answer is."""
    bits = got.view(np.int64)
    if (bits == bits[0]).all():
        return got[:1], np.zeros(1, np.intp), np.zeros(len(got), np.intp)
    _, firsts, inverse = np.unique(bits, return_index=True, return_inverse=True)
    return got[firsts], firsts, inverse
