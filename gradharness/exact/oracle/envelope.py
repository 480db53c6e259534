"""The envelope: the truth's range as the inputs move by up to 2 ULP on one smooth piece."""

import itertools
import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic.bounded import NoValue, Number
from gradharness.exact.arithmetic.exact import exact_point, to_float
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.primitive import Course
from gradharness.exact.expr.primitives import calls
from gradharness.exact.oracle.claims import Accuracy
from gradharness.exact.oracle.point import truth_at
from gradharness.exact.program.locate import crossings_from, edges_at, results_apart_from, walls
from gradharness.exact.program.model import Program
from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format

REACHES = (2.0, 1.5, 1.0, 0.5)
CLEARANCE = 0.499  # the envelope stops half a ULP short of an edge

# Where a ULP is this wide, a periodic formula can turn between the two ends, so look inside too.
COARSE = 2**-5
WINDOW = 3.3  # half of a stretch that holds a whole period of sin(x)
INSIDE = 13
REFINEMENTS = 3


@lru_cache(maxsize=256)
def is_periodic(program: Program) -> bool:
    return bool(calls(program.formulas.nodes(0), Course.PERIODIC, Course.POLES))


class Neighbourhood:
    def __init__(self, program: Program, fmt: Format, coordinates: Floats, order: int) -> None:
        self._program, self._order, self._accuracy = program, order, Accuracy.of(fmt)
        self._centre = exact_point(coordinates.tolist())
        self._ulps: list[float] = np.where(np.isinf(coordinates), 0, fmt.ulp(coordinates)).tolist()
        self._coarse = fmt.ulp(coordinates).max() >= COARSE
        self._crossings = None
        self._met: set[Node] = set()  # the tests that have cut a move short
        self._ignored: set[Node] = set()
        if walls(program):
            kinds = {edge.kind for edge in edges_at(program, self._centre) or ()}
            # The value is continuous at a kink, which therefore belongs to the pieces that meet.
            may_leave_edge = order == 0 and kinds == {"kink"}
            self._crossings = crossings_from(program, self._centre, may_leave_edge)

    def envelope(self, centre: Floats) -> tuple[Floats, Floats]:
        """The least and greatest of each number, given the numbers at the centre."""
        if self._program.is_costly and len(self._program.args.spaces) == 1:
            self._accuracy = self._accuracy.beside(centre)
        low, high = self._range(centre)
        # The edge of one result does not hem in another.
        if self._met and any(free := results_apart_from(self._program, self._met)):
            self._ignored = set(self._met)
            own = np.repeat(free, len(centre) // len(free))
            lower, higher = self._range(centre)
            low[own], high[own] = np.fmin(low, lower)[own], np.fmax(high, higher)[own]
        return low, high

    def _range(self, centre: Floats) -> tuple[Floats, Floats]:
        n = self._program.n
        reaches = [[self._reach(axis, side) for side in (-1, 1)] for axis in range(n)]
        along = [np.array([centre, *self._along(axis, *reaches[axis])]) for axis in range(n)]
        if n == 2:
            corners = [self._corner(dict(enumerate(ends))) for ends in itertools.product(*reaches)]
            along.append(np.array(corners))
        every = np.concatenate(along)
        low, high = np.fmin.reduce(every), np.fmax.reduce(every)
        if n > 2:
            # There are too many corners to visit; the axes' effects add up.
            with np.errstate(all="ignore"):
                low = np.fmin(low, centre + sum(np.fmin.reduce(rows) - centre for rows in along))
                high = np.fmax(high, centre + sum(np.fmax.reduce(rows) - centre for rows in along))
        return self._with_peaks(low, high)

    def _with_peaks(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Where a ULP spans much of a turn, the samples of many numbers miss their peaks."""
        program = self._program
        if low.size == 1 or program.args.entrywise or not is_periodic(program) or not self._coarse:
            return low, high
        with np.errstate(all="ignore"):
            margin = np.nan_to_num((high - low) * (1 - np.cos(WINDOW / (INSIDE - 1))), posinf=0)
            return low - margin, high + margin

    def _moved(self, moves: Mapping[int, float]) -> list[Number]:
        """Each move is counted in ULPs."""
        point = list(self._centre)
        for axis, count in moves.items():
            if count:
                offset = libmp.mpf_mul(libmp.from_float(count), libmp.from_float(self._ulps[axis]))
                point[axis] = (libmp.mpf_add(point[axis][0], offset), None)
        return point

    def _is_clear(self, moves: Mapping[int, float]) -> bool:
        further = {axis: c + math.copysign(CLEARANCE, c) for axis, c in moves.items() if c}
        try:
            crossed = self._crossings(self._moved(further)) if self._crossings else set()
        except NoValue:
            return False
        self._met |= crossed
        return crossed <= self._ignored

    def _reach(self, axis: int, side: int) -> float:
        if not self._ulps[axis]:
            return 0.0
        return next((side * r for r in REACHES if self._is_clear({axis: side * r})), 0.0)

    def _at(self, moves: Mapping[int, float]) -> Floats:
        truth = truth_at(self._program, self._moved(moves), self._order, self._accuracy)
        numbers = np.array([to_float(x) for x in truth.numbers])
        if self._order == 2 or not any(truth.claims):
            return numbers
        smooth = np.array(truth.claims) == Claim.SMOOTH
        return np.where(np.resize(smooth, numbers.size), numbers, np.nan)

    def _corner(self, moves: Mapping[int, float]) -> Floats:
        for share in (1, 0.5):
            nearer = {axis: count * share for axis, count in moves.items()}
            if all(nearer.values()) and self._is_clear(nearer):
                return self._at(nearer)
        return np.full(math.prod(self._program.shape(self._order)), np.nan)

    def _along(self, axis: int, down: float, up: float) -> list[Floats]:
        rows = [self._at({axis: count}) for count in (down, up) if count]
        ulp = self._ulps[axis]
        # Whatever is even in a coordinate turns where that crosses 0.
        to_zero = -to_float(self._centre[axis][0]) / ulp if rows else 0.0
        if to_zero and down < to_zero < up:
            rows.append(self._at({axis: to_zero}))
        if rows and ulp >= COARSE and is_periodic(self._program):
            counts = np.linspace(max(down, -WINDOW / ulp), min(up, WINDOW / ulp), INSIDE)
            inside = [self._at({axis: count}) for count in counts.tolist()]
            rows += inside
            if inside[0].size == 1:
                for sense in (-1, 1):
                    rows += self._climb(axis, counts, sense * np.array(inside)[:, 0], sense)
        return rows

    def _climb(self, axis: int, counts: Floats, heights: Floats, sense: int) -> list[Floats]:
        """Close in on the highest turning point, by halving the step around it."""
        if not np.isfinite(heights).all():
            return []
        best = int(np.argmax(heights))
        peak, height, step = float(counts[best]), heights[best], float(counts[1] - counts[0])
        rows = []
        for _ in range(REFINEMENTS):
            step /= 2
            for count in (peak - step, peak + step):
                if counts[0] <= count <= counts[-1]:
                    rows.append(self._at({axis: count}))
                    if sense * rows[-1][0] > height:
                        peak, height = count, sense * rows[-1][0]
        return rows
