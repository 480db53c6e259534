"""The oracle's envelope for arrays: the same neighbours, each known to within a range."""

from typing import Any

import numpy as np

from gradharness.exact.arithmetic.float64 import in_float64
from gradharness.exact.expr.primitive import Course
from gradharness.exact.expr.primitives import calls
from gradharness.exact.oracle import envelope as oracle
from gradharness.exact.program.locate import walls
from gradharness.exact.program.model import Program
from gradharness.floats import Floats, Format
from gradharness.judge.rule import Indices, Mask
from gradharness.sweep import direct
from gradharness.sweep.bounds import Envelope, Range
from gradharness.sweep.curve import oracle_error


def _is_coarse(program: Program, ulp: float, smooth: bool) -> bool:
    """Whether the truth can turn between the ends of an envelope."""
    if ulp < oracle.COARSE or not oracle.is_periodic(program):
        return False
    # What is not periodic turns only between poles, and a smooth stretch has none.
    return not smooth or bool(calls(program.formulas.nodes(0), Course.PERIODIC))


class Neighbours:
    """For inputs of one binade."""

    def __init__(self, program: Program, fmt: Format, order: int, ulp: float, smooth: bool) -> None:
        self._program, self._fmt, self._order = program, fmt, order
        self._ulp, self._smooth = ulp, smooth
        self.coarse = _is_coarse(program, ulp, smooth)

    def envelope(self, x: Floats, centre: Range, thorough: bool) -> Envelope:
        """Unless thorough, it leaves open how far the truth turns between the ends."""
        with np.errstate(all="ignore"):
            down, up = self._reaches(x)
            rows = [centre, self._at(x, down), self._at(x, up)]
            if self.coarse:
                rows += self._inside(x, down, up) if thorough else [_anything(len(x))]
            return Envelope.of(*rows)

    def surely_hold(self, x: Floats, centre: Range, got: Floats) -> Mask:
        """Whether each answer lies between its centre and one of the neighbours tried first."""
        held = np.zeros(len(x), bool)
        if not self._smooth:
            return held
        reach = oracle.REACHES[0]
        counts = [-reach, reach]
        if self.coarse:
            window = min(reach, oracle.WINDOW / self._ulp)
            inside = np.linspace(-window, window, oracle.INSIDE).tolist()
            counts = sorted({*counts, *inside} - {0}, key=lambda c: abs(abs(c * self._ulp) - 1))
        left, above, below = np.arange(len(x)), got >= centre.high, got <= centre.low
        for count in counts:
            low, high = self._at(x, count)
            found = (above & (got <= low)) | (below & (got >= high))
            held[left[found]] = True
            rest = np.flatnonzero(~found)
            left, x, got, above, below = left[rest], x[rest], got[rest], above[rest], below[rest]
        return held

    def truth(self, x: Floats, shift: Any = None) -> tuple[direct.Sites, Range]:
        """Where each point lies, and what the oracle would give there."""
        sites, (mid, radius) = direct.evaluate(
            self._program, self._order, x, self._smooth, shift, self._ulp
        )
        return sites, Range.around(mid, radius + oracle_error(self._fmt, np.abs(mid)))

    def _at(self, x: Floats, count: Any) -> Range:
        sites, (low, high) = self.truth(x, np.float64(self._ulp) * count)
        if (unsure := (sites != direct.SMOOTH) & (count != 0)).any() or np.isnan(low).any():
            unsure |= np.isnan(low)
            low[unsure], high[unsure] = -np.inf, np.inf
        return Range(low, high)

    def _reaches(self, x: Floats) -> list[Any]:
        """How many ULPs each point may move down and up; NaN where that is open."""
        nodes = walls(self._program)
        if self._smooth or not nodes:
            return [-oracle.REACHES[0], oracle.REACHES[0]]
        centre = in_float64(x)
        tests = direct.tests_made(centre, nodes)
        reaches = []
        for side in (-1, 1):
            reach, pending = np.zeros(len(x)), np.ones(len(x), bool)
            for count in oracle.REACHES:
                moved = in_float64(x, np.float64(count + oracle.CLEARANCE) * side * self._ulp)
                crossed, unsure = np.zeros((2, len(x)), bool)
                for node, reached in direct.tests_made(moved, nodes).items():
                    change = np.where(
                        reached & tests[node], moved.sides[node] - centre.sides[node], 0
                    )
                    crossed |= np.abs(change) > 0
                    unsure |= np.isnan(change)
                np.copyto(reach, side * count, where=pending & ~crossed)
                reach[pending & unsure] = np.nan
                if not (pending := pending & crossed & ~unsure).any():
                    break
            reaches.append(reach)
        return reaches

    def _inside(self, x: Floats, down: Any, up: Any) -> list[Range]:
        window = oracle.WINDOW / self._ulp
        counts = np.linspace(np.maximum(down, -window), np.minimum(up, window), oracle.INSIDE)
        rows = [self._at(x, count) for count in counts]
        counts = np.broadcast_to(counts.reshape(len(counts), -1), (len(counts), len(x)))
        lows, highs = np.array(rows).transpose(1, 0, 2)
        peak = self._peak(x, counts, Range(lows, highs), 1)
        trough = self._peak(x, counts, Range(-highs, -lows), -1)
        return [*rows, peak, Range(-trough.high, -trough.low)]

    def _peak(self, x: Floats, counts: Floats, heights: Range, sense: int) -> Range:
        """Of `sense` times the truth. Where two starts tie, the oracle may have taken either."""
        rivals = heights.high >= heights.low.max(axis=0)
        first, last = rivals.argmax(axis=0), len(rivals) - 1 - rivals[::-1].argmax(axis=0)
        peak = self._climb(x, counts, heights, first, sense)
        if len(tied := np.flatnonzero(first != last)):
            own = Range(heights.low[:, tied], heights.high[:, tied])
            other = self._climb(x[tied], counts[:, tied], own, last[tied], sense)
            peak.low[tied] = np.minimum(peak.low[tied], other.low)
            peak.high[tied] = np.maximum(peak.high[tied], other.high)
        unsure = rivals.sum(axis=0) > 2
        peak.low[unsure], peak.high[unsure] = heights.low.max(axis=0)[unsure], np.inf
        return peak

    def _climb(
        self, x: Floats, counts: Floats, heights: Range, start: Indices, sense: int
    ) -> Range:
        chosen = (start, np.arange(len(x)))
        place, low, high = counts[chosen], heights.low[chosen], heights.high[chosen]
        step, unsure = counts[1] - counts[0], np.zeros(len(x), bool)
        for _ in range(oracle.REFINEMENTS):
            step = step / 2
            for count in (place - step, place + step):
                new = self._at(x, count)
                new = new if sense > 0 else Range(-new.high, -new.low)
                visited = (counts[0] <= count) & (count <= counts[-1]) & ~unsure
                higher = visited & (new.low > high)
                unsure |= visited & ~higher & (new.high >= low)
                place = np.where(higher, count, place)
                low, high = np.where(higher, new, (low, high))
        return Range(low, np.where(unsure, np.inf, high))


def _anything(count: int) -> Range:
    return Range(np.full(count, -np.inf), np.full(count, np.inf))
