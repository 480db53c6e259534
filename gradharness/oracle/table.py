"""The truth for whole batches, computed once for all backends and kept on disk."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gradharness.arithmetic.bounded import NoValue
from gradharness.arithmetic.exact import Point, exact_point, holds, resolve, to_float
from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format
from gradharness.oracle.admissible import admits, satisfies
from gradharness.oracle.claims import Accuracy, Allowance, Claim
from gradharness.oracle.hull import Neighbourhood
from gradharness.oracle.point import places, truth_at
from gradharness.spec.problem import Problem
from gradharness.store import Memo, Slot

_CODE = ("oracle/*.py",)


@dataclass(frozen=True)
class Truth:
    """For p points. `numbers` and `claims` have shape (p, m), (p, m, n) or (p, m, n, n)."""

    numbers: Floats  # in float64, such that rounding them to the dtype rounds only once
    claims: NDArray[np.uint8]
    places: NDArray[np.intp]  # into `Oracle.places`; 0 on a smooth piece
    zero_sign: Floats  # the sign that a zero value must have, or 0
    either_sign: NDArray[np.bool_]
    scales: Floats  # (p, arguments): what the spec states, or 0


class Oracle:
    def __init__(self, problem: Problem, fmt: Format, persistent: bool = True) -> None:
        self.problem, self.fmt = problem, fmt
        self.places = places(problem)
        self._persistent = persistent
        self._accuracy = Accuracy.of(fmt)
        self._memos: dict[tuple[str, int], Memo] = {}
        self._allowances: dict[bytes, list[Allowance]] = {}

    def truth(self, points: Floats, order: int) -> Truth:
        """Of points of shape (p, n): the value (order 0), the gradient (1) or the Hessian (2)."""
        n, shape = self.problem.n, (len(points), *self.problem.shape(order))
        size = math.prod(shape[1:])
        rows = self._memo("truth", order, size + n + 3 + len(self.problem.shapes))(points)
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

    def hull(self, points: Floats, order: int) -> tuple[Floats, Floats]:
        """The least and greatest truth within 2 ULP of each point."""
        shape = self.problem.shape(order)
        rows = self._memo("hull", order, 2 * math.prod(shape))(points)
        ends = rows.reshape(len(points), 2, *shape)
        return ends[:, 0], ends[:, 1]

    def admitted(self, point: Floats, gradient: Floats) -> NDArray[np.bool_]:
        """The columns of a gradient, of shape (m, n), that lie in an edge's admissible set."""
        key = point.tobytes()
        if key not in self._allowances:
            truth = truth_at(self.problem, exact_point(point.tolist()), 1, self._accuracy)
            self._allowances[key] = truth.allowances
        columns = np.zeros(self.problem.n, bool)
        for allowance in self._allowances[key]:
            columns[list(allowance.columns)] = admits(allowance, point, gradient, self.fmt.eps**0.5)
        return columns

    def breaks_invariant(self, point: Floats, gradient: Floats) -> bool:
        invariant = self.problem.invariant
        if invariant is None:
            return False
        return satisfies(invariant, point, gradient, self.fmt.eps**0.5) is False

    def save(self) -> None:
        for memo in self._memos.values():
            memo.save()

    def _memo(self, what: str, order: int, width: int) -> Memo:
        if (what, order) not in self._memos:
            key = (self.problem.digest, self.fmt.name, what, order)
            slot = Slot("truth", _CODE, key) if self._persistent else None
            compute = partial(self._truth_row if what == "truth" else self._hull_row, order)
            self._memos[what, order] = Memo(slot, self.problem.n, width, compute)
        return self._memos[what, order]

    def _truth_row(self, order: int, coordinates: Floats) -> list[float]:
        problem, listed = self.problem, coordinates.tolist()
        size = math.prod(problem.shape(order))
        if any(map(math.isnan, listed)):
            nothing = [math.nan] * size + [float(Claim.UNSPECIFIED)] * problem.n
            return nothing + [0.0] * (3 + len(problem.shapes))
        point = exact_point(listed)
        truth = truth_at(problem, point, order, self._accuracy)
        numbers = [to_float(x, to_odd=self.fmt.bits < 64) for x in truth.numbers]
        zero_sign = 0
        if order == 0 and problem.negative_zero and not any(x[1] for x in truth.numbers):
            zero_sign = {True: -1, False: 1, None: 0}[_test(problem.negative_zero, point)]
        either_sign = problem.either_sign is not None and _test(problem.either_sign, point)
        scales = [
            _scale(problem.scales.get(name) if order else None, point) for name in problem.shapes
        ]
        place = self.places.index(truth.place)
        return [*numbers, *truth.claims, place, zero_sign, bool(either_sign), *scales]

    def _hull_row(self, order: int, coordinates: Floats) -> list[float]:
        centre = self.truth(coordinates[None], order).numbers.ravel()
        try:
            low, high = Neighbourhood(self.problem, self.fmt, coordinates, order).hull(centre)
        except NoValue:
            low = high = centre
        return [*low.tolist(), *high.tolist()]


def _test(condition: Node, point: Point) -> bool | None:
    try:
        return holds(condition, point)
    except NoValue:
        return None


def _scale(node: Node | None, point: Point) -> float:
    try:
        return 0.0 if node is None else abs(to_float(resolve([node], point, 30, -1100)[0]))
    except NoValue:
        return 0.0
