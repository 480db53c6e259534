"""Inputs of one piece, one by one: the best and worst outcome that the truth's error allows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.program.model import Edge, Program
from gradharness.exact.truth import OUTSIDE, UNDECIDED, Claim
from gradharness.floats import Floats
from gradharness.judge import rule
from gradharness.judge.rule import Indices, Mask
from gradharness.sweep import direct
from gradharness.sweep import points as edges
from gradharness.sweep.bounds import (
    Bounds,
    Envelope,
    Range,
    is_close,
    meets_subnormals,
    outcome_bounds,
    ulp_bounds,
    ulp_ceiling,
)
from gradharness.sweep.direct import Sites
from gradharness.sweep.exact import ExactPath
from gradharness.sweep.neighbours import Neighbours
from gradharness.sweep.patterns import value_of
from gradharness.sweep.pieces import CLAIM_OF_UNDECIDED, Method, Piece
from gradharness.sweep.screen import Screen
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import Outcome

Locations = NDArray[np.int16]  # into `Oracle.locations`


def judge_outside(got: Floats) -> rule.Outcomes:
    return rule.judge_without_number(got, np.array(Claim.OUTSIDE, np.uint8))


@dataclass
class Estimate:
    bounds: Bounds
    locations: Locations
    unsure: Mask  # only mpmath can locate the input, or measure its error


class PiecePath:
    def __init__(self, exact: ExactPath, piece: Piece) -> None:
        self._exact, self._fmt, self.piece = exact, exact.fmt, piece
        self.first = float(value_of(exact.fmt, piece.span.start))
        self.smooth = piece.method in (Method.CURVE, Method.SMOOTH)
        # Flushing moves a subnormal input to zero. Of any other, it changes only the numbers.
        self.moves = exact.flushes and abs(self.first) < exact.fmt.smallest_normal
        self.flushes = exact.flushes and not self.moves

    @cached_property
    def _neighbours(self) -> Neighbours:
        ulp = float(self._fmt.ulp(self.first))
        return Neighbours(self._exact.program, self._fmt, self._exact.order, ulp, self.smooth)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self._fmt, self.piece, self._neighbours, self._exact.scale)

    def locate(self, patterns: Indices) -> tuple[Sites, Range]:
        """Where each input lies, and its truth if that is on a smooth piece."""
        method, count = self.piece.method, len(patterns)
        if method is Method.CURVE:
            (truth,) = self.screen.tiles.near(patterns - self.piece.span.start, (0,))
            return np.full(count, direct.SMOOTH, np.int16), truth
        if method is Method.OUTSIDE or method in CLAIM_OF_UNDECIDED:
            site = direct.OUTSIDE if method is Method.OUTSIDE else direct.UNSURE
            return np.full(count, site, np.int16), Range(*np.zeros((2, count)))
        return self._neighbours.truth(value_of(self._fmt, patterns))

    def locations(self, sites: Sites) -> Locations:
        names = [f"edge:{edge.name}" for edge in self._exact.program.edges]
        every = [*names, UNDECIDED, OUTSIDE, None]  # the other sites count from the end
        return np.array([self._exact.locations.index(name) for name in every], np.int16).take(sites)

    def judge(self, patterns: Indices, got: Floats, measure: Mask, worst: WorstError) -> Estimate:
        """With no retry. `measure` marks ULP errors to record."""
        count = len(patterns)
        estimate = Estimate(Bounds.passes(count), np.zeros(count, np.int16), np.zeros(count, bool))
        pending, truth = np.ones(count, bool), None
        if not self.piece.curve:
            sites, truth = self.locate(patterns)
            if (sites != direct.SMOOTH).any():
                estimate.locations = self.locations(sites)
                pending = self._judge_elsewhere(patterns, got, sites, estimate, worst)
        if len(chosen := np.flatnonzero(pending & measure)):
            own = self.locate(patterns[chosen])[1] if truth is None else truth.at(chosen)
            pending[chosen], estimate.unsure[chosen] = self._measure(
                patterns[chosen], got[chosen], own, worst
            )
        consecutive = patterns[-1] - patterns[0] == count - 1 > 4
        if truth and self.smooth and consecutive and pending.any():
            pending[2:-2] &= ~self._pass_by_neighbours(got, truth)
        if len(chosen := np.flatnonzero(pending)):
            best, last = estimate.bounds
            best[chosen], last[chosen] = self._by_rule(
                patterns[chosen], got[chosen], truth.at(chosen) if truth else None
            )
            # There an envelope has rules of its own.
            on_edge = chosen[estimate.locations[chosen] != 0]
            best[on_edge], last[on_edge] = Outcome.PASS, Outcome.UNSPECIFIED
        return estimate

    def judge_flushed(self, patterns: Indices, got: Floats) -> Bounds:
        """With subnormal inputs and outputs taken as zero."""
        bounds = Bounds.no_claim(len(got))
        if self.piece.method in CLAIM_OF_UNDECIDED:
            return bounds
        if self.moves:
            outcomes = self._exact.judge_flushed(self.first, got)
            return Bounds(outcomes, outcomes)
        sites, truth = self.locate(patterns)
        changes = meets_subnormals(self._fmt, truth) | (np.abs(got) < self._fmt.smallest_normal)
        if len(chosen := np.flatnonzero(changes & (sites == direct.SMOOTH))):
            own = None if self.piece.curve else truth.at(chosen)
            again = self._by_rule(patterns[chosen], got[chosen], own, flushed=True)
            bounds.best[chosen], bounds.worst[chosen] = again
        return bounds

    def _judge_elsewhere(
        self, patterns: Indices, got: Floats, sites: Sites, estimate: Estimate, worst: WorstError
    ) -> Mask:
        """Deals with what is on no smooth piece. Gives the inputs whose truth is the formula's."""
        exact, (best, last) = self._exact, estimate.bounds
        numbered = sites == direct.SMOOTH
        for site in range(int(sites.min()), int(sites.max()) + 1):
            if site == direct.SMOOTH or not len(chosen := np.flatnonzero(sites == site)):
                continue
            edge = exact.program.edges[site] if site >= 0 else None
            if site == direct.OUTSIDE:
                best[chosen] = last[chosen] = judge_outside(got[chosen])
            elif claim := CLAIM_OF_UNDECIDED.get(self.piece.method):
                best[chosen] = last[chosen] = rule.judge_without_number(
                    got[chosen], np.array(claim)
                )
            elif edge and edges.follows_formula(exact.program, edge, exact.order):
                numbered[chosen] = True
            elif (
                edge
                and not (exact.rounded or self.moves)
                and edges.is_uniform(exact.program, edge, exact.order)
            ):
                x = float(value_of(self._fmt, patterns[chosen[0]]))
                outcomes, ulps = exact.judge_at(x, got[chosen])
                best[chosen] = last[chosen] = outcomes
                worst.offer(patterns[chosen], ulps)
            else:
                last[chosen], estimate.unsure[chosen] = Outcome.UNSPECIFIED, True
        return numbered

    def _measure(
        self, patterns: Indices, got: Floats, truth: Range, worst: WorstError
    ) -> tuple[Mask, Mask]:
        """Which answers may be more than 4 ULP off, and which errors mpmath must settle."""
        ceiling = ulp_ceiling(self._fmt, got, truth)
        off, unsure = ~(ceiling <= rule.ULPS), np.zeros(len(got), bool)
        if len(chosen := np.flatnonzero(~(ceiling <= worst.ulps) & ~np.isnan(got))):
            ulps = ulp_bounds(self._fmt, Range.exactly(got[chosen]), truth.at(chosen))
            unsure[chosen] = worst.consider(patterns[chosen], ulps)
            off[chosen] = (ulps.high > rule.ULPS) | (ulps.high < 0)
        return off, unsure

    def _pass_by_neighbours(self, got: Floats, truth: Range) -> Mask:
        """Of consecutive inputs, all but the outer two have their envelope's ends among them."""
        shifts = (slice(0, -4), slice(2, -2), slice(4, None))
        envelope = Envelope.of(*(Range(truth.low[shift], truth.high[shift]) for shift in shifts))
        return envelope.surely_holds(got[2:-2]) & is_close(self._fmt, got, truth)[2:-2]

    def _by_rule(
        self, patterns: Indices, got: Floats, truth: Range | None, flushed: bool = False
    ) -> Bounds:
        fmt, neighbours, envelope = self._fmt, self._neighbours, None
        x = value_of(fmt, patterns)
        if truth is None:
            truth, envelope = self.screen.truth_and_envelope(patterns - self.piece.span.start)
        passes = is_close(fmt, got, truth)
        if envelope:
            passes &= envelope.surely_holds(got)
        elif len(close := np.flatnonzero(passes)):
            passes[close] = neighbours.surely_hold(x[close], truth.at(close), got[close])
        bounds, left = Bounds.passes(len(got)), np.flatnonzero(~passes)
        for thorough in (False, True) if neighbours.coarse and not envelope else (True,):
            if len(left):
                own = truth.at(left)
                ends = (
                    envelope.at(left) if envelope else neighbours.envelope(x[left], own, thorough)
                )
                best, last = outcome_bounds(
                    fmt, Range.exactly(got[left]), own, ends, flushed, self._exact.scale
                )
                bounds.best[left], bounds.worst[left] = best, last
                left = left[best != last]
        return bounds


def _finite_edges(program: Program) -> list[Edge]:
    return [edge for edge in program.edges if edge.kind != "at_infinity"]


def is_uniform(program: Program, edge: Edge, order: int) -> bool:
    """Whether the oracle makes the same claim, with the same numbers, at all of its points."""
    kind = edge.kind
    if order == 0:
        varies = edge.states_value and edge.formulas.nodes(0)[0].variables
        return kind == "pole" and not varies and len(_finite_edges(program)) == 1
    if kind == "removable":
        return False
    if order == 2 or kind not in ("kink", "jump"):
        return True  # no one number is right
    nodes = [*edge.formulas.nodes(1), *(node for corner in edge.corners for node in corner)]
    return not edge.admissible and not any(node.variables for node in nodes)


def follows_formula(program: Program, edge: Edge, order: int) -> bool:
    """Whether the truth on the edge is what the op's own formula gives there."""
    stated = any(each.states_value for each in _finite_edges(program))
    return order == 0 and edge.kind == "jump" and not stated
