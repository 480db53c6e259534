"""The truth for whole batches, computed once for all backends and kept on disk."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gradharness.arithmetic.bounded import NoValue
from gradharness.arithmetic.exact import Point, exact_point, resolve, to_float, try_condition
from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format
from gradharness.oracle.admissible import admits, satisfies
from gradharness.oracle.claims import Accuracy, AdmissibleSet
from gradharness.oracle.envelope import Neighbourhood
from gradharness.oracle.point import locations, truth_at
from gradharness.program.model import Program
from gradharness.store import Memo, Slot
from gradharness.truth import Claim, Truth

_CODE = ("oracle/*.py",)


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
        rows = self._memo("truth", order, size + n + 3 + len(self.program.args.spaces))(points)
        by_column = rows[:, size : size + n].astype(np.uint8)
        if order == 2:
            claims = np.maximum(by_column[:, None, :, None], by_column[:, None, None, :])
        else:
            claims = by_column[:, None, :] if order else by_column[:, :1]
        rest = rows[:, size + n :]
        return Truth(
            rows[:, :size].reshape(shape),
            np.broadcast_to(claims, shape),
            rest[:, 0].astype(np.intp),
            rest[:, 1],
            rest[:, 2] != 0,
            rest[:, 3:],
        )

    def envelopes(self, points: Floats, order: int) -> tuple[Floats, Floats]:
        """The least and greatest truth within 2 ULP of each point."""
        shape = self.program.shape(order)
        if not len(points):  # which spares reading the cache
            return np.empty((0, *shape)), np.empty((0, *shape))
        rows = self._memo("envelope", order, 2 * math.prod(shape))(points)
        ends = rows.reshape(len(points), 2, *shape)
        return ends[:, 0], ends[:, 1]

    def admitted(self, points: Floats, gradients: Floats) -> NDArray[np.bool_]:
        """The columns of each gradient, of shape (m, n), that lie in an edge's admissible set."""
        admitted, tolerance = np.zeros(points.shape, bool), self.fmt.eps**0.5
        for columns, point, gradient in zip(admitted, points, gradients, strict=True):
            if (key := point.tobytes()) not in self._admissible_sets:
                truth = truth_at(self.program, exact_point(point.tolist()), 1, self._accuracy)
                self._admissible_sets[key] = truth.admissible_sets
            for admissible_set in self._admissible_sets[key]:
                columns[list(admissible_set.columns)] = admits(
                    admissible_set, point, gradient, tolerance
                )
        return admitted

    def breaks_invariant(self, points: Floats, gradients: Floats) -> NDArray[np.bool_]:
        invariant, tolerance = self.program.invariant, self.fmt.eps**0.5
        if invariant is None:
            return np.zeros(len(points), bool)
        pairs = zip(points, gradients, strict=True)
        return np.array([satisfies(invariant, *pair, tolerance) is False for pair in pairs], bool)

    def save(self) -> None:
        for memo in self._memos.values():
            memo.save()

    def _memo(self, what: str, order: int, width: int) -> Memo:
        if (what, order) not in self._memos:
            key = (self.program.digest, self.fmt.name, what, order)
            slot = Slot("truth", _CODE, key) if self._persistent else None
            compute = partial(self._truth_row if what == "truth" else self._envelope_row, order)
            self._memos[what, order] = Memo(slot, self.program.n, width, compute)
        return self._memos[what, order]

    def _truth_row(self, order: int, coordinates: Floats) -> list[float]:
        program, listed = self.program, coordinates.tolist()
        size = math.prod(program.shape(order))
        if any(map(math.isnan, listed)):
            nothing = [math.nan] * size + [float(Claim.UNSPECIFIED)] * program.n
            return nothing + [0.0] * (3 + len(program.args.spaces))
        point = exact_point(listed)
        truth = truth_at(program, point, order, self._accuracy)
        numbers = [to_float(x, to_odd=self.fmt.bits < 64) for x in truth.numbers]
        zero_sign = 0
        if order == 0 and program.negative_zero and not any(x[1] for x in truth.numbers):
            zero_sign = {True: -1, False: 1, None: 0}[try_condition(program.negative_zero, listed)]
        either_sign = (free := program.result.either_sign) and try_condition(free, listed)
        scales = [
            _scale(program.scales.get(name) if order else None, point)
            for name in program.args.spaces
        ]
        location = self.locations.index(truth.location)
        return [*numbers, *truth.claims, location, zero_sign, bool(either_sign), *scales]

    def _envelope_row(self, order: int, coordinates: Floats) -> list[float]:
        centre = self.truth(coordinates[None], order).numbers.ravel()
        try:
            low, high = Neighbourhood(self.program, self.fmt, coordinates, order).envelope(centre)
        except NoValue:
            low = high = centre
        return [*low.tolist(), *high.tolist()]


def _scale(node: Node | None, point: Point) -> float:
    try:
        return 0.0 if node is None else abs(to_float(resolve([node], point, 30, -1100)[0]))
    except NoValue:
        return 0.0
