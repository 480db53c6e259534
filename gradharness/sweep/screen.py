"""The quick stages on a fitted piece: whole tiles at a stroke, then the inputs within 4 ULP."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Format
from gradharness.judge.retries import Edges, Interpretation
from gradharness.judge.rule import ULPS, Indices, Mask, Outcomes
from gradharness.sweep import curve
from gradharness.sweep.bounds import Bounds, Envelope, Range, outcome_bounds, ulp_bounds
from gradharness.sweep.curve import MARGIN, Curve, Tiles
from gradharness.sweep.neighbours import Neighbours
from gradharness.sweep.patterns import binade_size, value_of
from gradharness.sweep.pieces import Piece
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import Outcome

Singles = NDArray[Any]  # float32, which holds any answer that a sweep sees

_WIDEST_TILE = 4096
IN_CACHE = 1 << 14  # inputs whose float64 temporaries stay in the processor's cache


class Screen:
    def __init__(self, fmt: Format, piece: Piece, neighbours: Neighbours, scale: float) -> None:
        assert piece.curve
        self._fmt, self._span, self._neighbours = fmt, piece.span, neighbours
        self._scale = scale
        self.width = min(_WIDEST_TILE, binade_size(fmt) // 16, piece.span.size)
        self.tiles = Tiles(fmt, piece.curve, piece.span.size, self.width)
        low, high = self._rounded = Range(*map(fmt.round, self.tiles.range))
        self._spacing = fmt.ulp(np.maximum(np.maximum(low, -high), 0))
        self._regular = (self._spacing == fmt.ulp(np.maximum(-low, high))) & np.isfinite(high - low)

    @cached_property
    def _envelope_tiles(self) -> list[Tiles] | None:
        """Where an envelope spans whole periods, its two ends have curves of their own."""
        fmt, size = self._fmt, self._span.size
        seen: dict[int, Envelope] = {}

        def envelope(places: Indices) -> Envelope:
            if len(places) not in seen:
                x = value_of(fmt, self._span.start + places)
                (centre,) = self.tiles.near(places, (0,))
                seen[len(places)] = self._neighbours.envelope(x, centre, thorough=True)
            return seen[len(places)]

        tiles = []
        for side in (0, 1):
            fitted = curve.fit(fmt, size, lambda places: envelope(places)[side].low, 0)  # noqa: B023
            doubt = max(np.max(each[side].high - each[side].low) for each in seen.values())
            if not fitted or not np.isfinite(doubt):
                return None
            tiles.append(
                Tiles(fmt, Curve(fitted.coefficients, fitted.error + 2 * doubt), size, self.width)
            )
        return tiles

    def truth_and_envelope(self, places: Indices) -> tuple[Range, Envelope | None]:
        if not self._neighbours.coarse:
            rows = self.tiles.near(places, (0, -MARGIN, MARGIN))
            return rows[0], Envelope.of(*rows)
        (truth,), ends = self.tiles.near(places, (0,)), self._envelope_tiles
        return truth, Envelope(*(end.near(places, (0,))[0] for end in ends)) if ends else None

    def sift(
        self,
        first: int,
        got: Singles,
        outcomes: Outcomes,
        worst: WorstError,
        flushes: bool,
        final: Outcome,
    ) -> tuple[Mask, Mask] | None:
        """For whole tiles, in rows, from tile `first` on. It sets no outcome worse than `final`.

        Gives the inputs whose outcome is still open, and those whose ULP error is; None if none is.
        """
        rows = np.arange(first, first + len(got))
        rounded = self._rounded.at(rows)
        only = float(rounded.low.min())
        if only == rounded.high.max() and (got == only).all():
            worst.offer(self._span.start + rows[:1] * self.width, np.zeros(1))
            return None
        answers = Range(got.min(axis=1).astype(np.float64), got.max(axis=1).astype(np.float64))
        ulps = ulp_bounds(self._fmt, answers, rounded)
        mixed = np.isnan(answers.low)
        if mixed.any():
            mixed &= ~np.isnan(got).all(axis=1)
            ulps.high[mixed] = np.inf
        measure = (ulps.high > worst.ulps) & (ulps.high >= ulps.low.max())
        unsettled = (ulps.high > ULPS) | (ulps.low < 0) | mixed
        if worst.ulps >= 1:
            likely = np.flatnonzero((measure | unsettled) & (ulps.low <= ULPS) & ~mixed)
            done = self._within(rows, likely, got, min(int(worst.ulps), ULPS))
            measure[done] = unsettled[done] = False
        if not (measure | unsettled).any():
            return None
        pending, doubtful = np.zeros((2, *got.shape), bool)
        pending[unsettled] = True
        # One answer tells whether a tile is likely to lie beyond the reach of the second stage.
        if len(chosen := np.flatnonzero(unsettled & ~mixed)):
            error = np.abs(got[chosen, self.width // 2] - self.tiles.terms[rows[chosen], 0])
            near = (error < 2 * ULPS * self._spacing[rows[chosen]]) & (ulps.low[chosen] <= ULPS)
            chosen = chosen[~(near & self._regular[rows[chosen]])]
        if len(chosen):
            window, outcome = self._windows(rows[chosen], answers.at(chosen), flushes)
            whole = np.isnan(window.low) | (np.array(window) == answers.at(chosen)).all(axis=0)
            sure = outcome <= final
            outcomes[chosen[sure & whole]] = outcome[sure & whole, None]
            pending[chosen[sure & whole]] = unsettled[chosen[sure & whole]] = False
            for index in np.flatnonzero(sure & ~whole):
                row, low, high = chosen[index], float(window.low[index]), float(window.high[index])
                pending[row] = (got[row] < low) | (got[row] > high)
                np.multiply(~pending[row], outcome[index], out=outcomes[row])
        self._measure(rows, np.flatnonzero(measure | unsettled), got, pending, doubtful, worst)
        return (pending, doubtful) if pending.any() or doubtful.any() else None

    def _within(self, rows: Indices, chosen: Indices, got: Singles, limit: int) -> Indices:
        """The tiles in which no error exceeds `limit` ULPs. Their small offsets fit in float32."""
        spacing = self._spacing[rows[chosen]]
        chosen = chosen[self._regular[rows[chosen]] & (spacing > 2.0**-126)]
        if not len(chosen) or self.tiles.terms.shape[1] < 3:
            return chosen[:0]
        own = rows[chosen]
        factors, terms = 1 / self._spacing[own, None], self.tiles.terms[own]
        bases, scales = self._fmt.round(terms[:, :1]).astype(np.float32), factors.astype(np.float32)
        least, most = np.empty((2, len(chosen)), np.float32)
        step = 4 * IN_CACHE // self.width
        for part in (slice(start, start + step) for start in range(0, len(chosen), step)):
            errors = got[chosen[part]]
            errors -= bases[part]
            errors *= scales[part]
            errors -= self.tiles.roughly(own[part], factors[part])
            errors.min(axis=1, out=least[part])
            errors.max(axis=1, out=most[part])
        offsets = (terms[:, 0] - bases[:, 0]) * factors[:, 0]
        sizes = np.abs(terms[:, 1:]).sum(axis=1) * factors[:, 0] + 2 * ULPS
        doubt = sizes * (terms.shape[1] + 4) * 2.0**-24 + self.tiles.error[own] * factors[:, 0]
        farthest = np.maximum(most - offsets, offsets - least) + doubt
        # Only an answer of the truth's own binade, or above, is a whole number of ULPs away.
        smallest = np.maximum(self._rounded.low[own], -self._rounded.high[own]) * factors[:, 0]
        return chosen[(farthest < limit + 0.5) & (smallest > 1 / self._fmt.eps + limit)]

    def _windows(self, rows: Indices, answers: Range, flushes: bool) -> tuple[Range, Outcomes]:
        """For each tile, a range of answers and the outcome that they all have, else `ERROR`."""
        fmt, truth = self._fmt, self.tiles.range.at(rows)
        envelope = Envelope(truth, truth)
        if self._neighbours.coarse:
            if not self._envelope_tiles:
                return answers, np.full(len(rows), Outcome.ERROR, np.uint8)
            envelope = Envelope(*(end.range.at(rows) for end in self._envelope_tiles))
            low = fmt.round(np.maximum(answers.low, envelope.low.high))
            high = fmt.round(np.minimum(answers.high, envelope.high.low))
            answers = Range(*np.where(low < high, (low, high), answers))

        def again(interpretation: Interpretation, chosen: Indices) -> Bounds:
            if interpretation.edges is not Edges.EXACT:  # `sift` leaves such inputs open
                return Bounds.no_claim(len(chosen))
            return outcome_bounds(
                fmt, answers.at(chosen), truth.at(chosen), envelope.at(chosen), True, self._scale
            )

        best, worst = outcome_bounds(fmt, answers, truth, envelope, False, self._scale).retried(
            again, flushes
        )
        return answers, np.where(best == worst, best, np.uint8(Outcome.ERROR))

    def _measure(
        self,
        rows: Indices,
        chosen: Indices,
        got: Singles,
        pending: Mask,
        doubtful: Mask,
        worst: WorstError,
    ) -> None:
        """The rule's ULP error in a few passes, for tiles whose truths all have one spacing."""
        regular = self._regular[rows[chosen]]
        doubtful[chosen[~regular]] = True
        chosen = chosen[regular]
        factors = 1 / self._spacing[rows[chosen], None]
        clear = 0.5 - self.tiles.error[rows[chosen], None] * factors
        step = 2 * IN_CACHE // self.width
        for start in range(0, len(chosen), step):
            group, part = chosen[start : start + step], slice(start, start + step)
            truth = self.tiles.whole(rows[group], factors[part])
            rounded = np.rint(truth)
            truth -= rounded
            close = np.abs(truth, out=truth) >= clear[part]
            errors = np.multiply(got[group], factors[part], out=truth)
            errors -= rounded
            np.abs(errors, out=errors)
            top = int(errors.argmax())
            within = errors.flat[top] <= ULPS
            if not np.isfinite(errors.flat[top]) or close.any():
                close |= np.isinf(errors)
                doubtful[group] = close
                pending[group] &= close | ~(errors <= ULPS)
                errors[close | np.isnan(errors)] = -1
                top = int(errors.argmax())
            elif within:
                pending[group] = False
            else:
                pending[group] &= errors > ULPS
            if errors.flat[top] > worst.ulps:
                row, column = divmod(top, self.width)
                worst.ulps = float(errors.flat[top])
                worst.pattern = self._span.start + int(rows[group[row]]) * self.width + column
