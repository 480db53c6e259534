"""The truth for whole batches, computed once for all backends and kept on disk."""

import math
from collections.abc import Callable

import numpy as np
from mpmath.libmp import fzero
from numpy.typing import NDArray

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, to_float, try_condition
from gradharness.exact.oracle.admissible import AdmissibleSet, admits, satisfies
from gradharness.exact.oracle.claims import Accuracy
from gradharness.exact.oracle.envelope import Neighbourhood
from gradharness.exact.oracle.point import PointTruth, locations, truth_at
from gradharness.exact.oracle.scale import scales_of
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import OUTSIDE, Claim, Truth
from gradharness.floats import Floats, Format
from gradharness.store import Memo, Slot


class Oracle:
    def __init__(self, program: Program, fmt: Format, persistent: bool = True) -> None:
        self.program, self.fmt = program, fmt
        self.locations = locations(program)
        self._persistent = persistent
        self._accuracy = Accuracy.of(fmt)
        self._memos: dict[tuple[str, int], Memo] = {}
        self._admissible_sets: dict[bytes, list[AdmissibleSet]] = {}

    def truth(self, points: Floats, order: int) -> Truth:
        """Of points of shape (p, n): the value (order 0), the gradient (1) or the Hessian (2)."""
        n, shape = self.program.n, (len(points), *self.program.shape(order))
        size = math.prod(shape[1:])
        rows = self._rows(
            "truth", order, size + n + 3, points, lambda i: self._truth_row(order, points[i])
        )
        by_column = rows[:, size : size + n].astype(np.uint8)
        if order == 2:
            claims = np.maximum(by_column[:, None, :, None], by_column[:, None, None, :])
        else:
            claims = by_column[:, None, :] if order else by_column[:, :1]
        numbers, rest = rows[:, :size].reshape(shape), rows[:, size + n :]
        if (claims == Claim.POLE).any():  # which concerns only the numbers that are infinite
            beside = Claim.UNDEFINED if order else Claim.SMOOTH
            claims = np.where((claims == Claim.POLE) & np.isfinite(numbers), beside.value, claims)
        claims = np.broadcast_to(claims, shape)
        return Truth(numbers, claims, rest[:, 0].astype(np.intp), rest[:, 1], rest[:, 2] != 0)

    def scale(self, points: Floats, order: int, result: Space) -> Floats:
        """For each number, the size that its rounding noise is measured against."""
        scale = np.empty((len(points), *self.program.shape(order)))
        if not len(points):
            return scale
        scales = scales_of(self.program, result, order)
        if self.program.n == 1 and not self.program.scales:  # then it is the same everywhere
            rows = scales.near_one[None]
        else:
            what, width = f"scale for {[m.size for m in result.members]}", len(scales.blocks)
            rows = self._rows(what, order, width, points, lambda i: scales.at(points[i]).tolist())
        for block, column in zip(scales.blocks, rows.T, strict=True):
            scale[:, *block.slices] = column.reshape(-1, *(1,) * (order + 1))
        return scale

    def envelopes(self, points: Floats, order: int) -> tuple[Floats, Floats]:
        """The least and greatest truth within 2 ULP of each point."""
        shape = self.program.shape(order)
        if not len(points):  # which spares reading the cache
            return np.empty((0, *shape)), np.empty((0, *shape))
        width = 2 * math.prod(shape)
        rows = self._rows(
            "envelope", order, width, points, lambda i: self._envelope_row(order, points[i])
        )
        ends = rows.reshape(len(points), 2, *shape)
        return ends[:, 0], ends[:, 1]

    def admitted(self, points: Floats, gradients: Floats, tolerances: Floats) -> NDArray[np.bool_]:
        """The columns of each gradient, of shape (m, n), that lie in an edge's admissible set."""
        answers = points, gradients, tolerances
        return self._of_answers("admitted", self.program.n, self._admitted_row, *answers) > 0

    def breaks_invariant(
        self, points: Floats, gradients: Floats, tolerance: float
    ) -> NDArray[np.bool_]:
        if (invariant := self.program.invariant) is None:
            return np.zeros(len(points), bool)

        def row(point: Floats, gradient: Floats, tolerance: float) -> list[float]:
            return [satisfies(invariant, point, gradient, tolerance) is False]

        tolerances = np.full(len(points), tolerance)
        return self._of_answers("invariant", 1, row, points, gradients, tolerances)[:, 0] > 0

    def _admitted_row(self, point: Floats, gradient: Floats, tolerance: float) -> list[float]:
        if (key := point.tobytes()) not in self._admissible_sets:
            truth = truth_at(self.program, exact_point(point.tolist()), 1, self._accuracy)
            self._admissible_sets[key] = truth.admissible_sets
        columns = np.zeros(len(point))
        for each in self._admissible_sets[key]:
            columns[list(each.columns)] = admits(each, point, gradient, tolerance)
        return list(columns)

    def _of_answers(
        self,
        what: str,
        width: int,
        row: Callable[[Floats, Floats, float], list[float]],
        points: Floats,
        gradients: Floats,
        tolerances: Floats,
    ) -> Floats:
        """A memo by point, gradient and tolerance, since modes and runs repeat their answers."""
        if not len(points):  # which spares reading the cache
            return np.empty((0, width))
        keys = np.column_stack([points, gradients.reshape(len(points), -1), tolerances])
        return self._rows(
            what, 1, width, keys, lambda i: row(points[i], gradients[i], float(tolerances[i]))
        )

    def save(self) -> None:
        for memo in self._memos.values():
            memo.save()

    def _rows(
        self, what: str, order: int, width: int, keys: Floats, row: Callable[[int], list[float]]
    ) -> Floats:
        """One for each key. `row` is given the place of a key that the cache lacks."""
        if (what, order) not in self._memos:
            name = (self.program.digest, self.fmt.name, what, order)
            slot = Slot("truth", (), name) if self._persistent else None
            self._memos[what, order] = Memo(slot, keys.shape[1], width)
        return self._memos[what, order].rows(keys, row)

    def _truth_row(self, order: int, coordinates: Floats) -> list[float]:
        program, listed = self.program, coordinates.tolist()
        size = math.prod(program.shape(order))
        if any(map(math.isnan, listed)):
            nothing = [math.nan] * size + [float(Claim.UNSPECIFIED)] * program.n
            return nothing + [0.0] * 3
        truth = truth_at(program, exact_point(listed), order, self._accuracy)
        if order and Claim.UNSPECIFIED in truth.claims and self._has_finite_value(coordinates):
            truth.claims = [min(claim, Claim.FINITE_VALUE) for claim in truth.claims]
        if truth.location == OUTSIDE and self._is_outside_by_rounding(coordinates):
            truth = PointTruth([fzero] * size, [Claim.UNDEFINED] * program.n, "edge:undefined")
        numbers = [to_float(x, to_odd=self.fmt.bits < 64) for x in truth.numbers]
        zero_sign = 0
        if order == 0 and program.negative_zero and not any(x[1] for x in truth.numbers):
            zero_sign = {True: -1, False: 1, None: 0}[try_condition(program.negative_zero, listed)]
        either_sign = (free := program.result.either_sign) and try_condition(free, listed)
        location = self.locations.index(truth.location)
        return [*numbers, *truth.claims, location, zero_sign, bool(either_sign)]

    def _has_finite_value(self, coordinates: Floats) -> bool:
        value = self.truth(coordinates[None], 0)
        return bool(
            ((value.claims == Claim.SMOOTH) & np.isfinite(self.fmt.round(value.numbers))).all()
        )

    def _is_outside_by_rounding(self, coordinates: Floats) -> bool:
        """A rounded unit vector may be longer than 1, so that `acos(dot(a, a))` has no value."""
        args = self.program.args
        if not args.curved:
            return False
        curved = np.concatenate([np.full(s.size, s.curved) for s in args.spaces.values()])
        shorter = exact_point((coordinates * (1 - 4 * self.fmt.eps * curved)).tolist())
        return truth_at(self.program, shorter, 0, self._accuracy).location != OUTSIDE

    def _envelope_row(self, order: int, coordinates: Floats) -> list[float]:
        centre = self.truth(coordinates[None], order).numbers.ravel()
        try:
            low, high = Neighbourhood(self.program, self.fmt, coordinates, order).envelope(centre)
        except NoValue:
            low = high = centre
        return [*low.tolist(), *high.tolist()]
