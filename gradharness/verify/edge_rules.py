"""What each kind of edge promises, held against the limits around one of its points."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gradharness.exact.arithmetic.exact import exact_point, to_float
from gradharness.exact.oracle.admissible import AdmissibleSet, admits
from gradharness.exact.oracle.point import truth_at
from gradharness.exact.program.model import Edge, Program
from gradharness.exact.truth import Claim
from gradharness.floats import Floats
from gradharness.verify.sides import Surroundings, agree, stated

Faults = Iterator[str]


def show(numbers: Floats) -> str:
    words = [f"{x:.9g}" for x in np.ravel(numbers).tolist()]
    words[8:] = ["..."] if words[8:] else []
    return words[0] if len(words) == 1 else f"({', '.join(words)})"


class EdgePoint:
    """A point of an edge, and the columns that the edge owns there. With no edge: the others."""

    def __init__(
        self, program: Program, point: Floats, edge: Edge | None, columns: list[int]
    ) -> None:
        self.program, self.point, self.edge, self.columns = program, point, edge, columns
        self.kind = edge.kind if edge else "ordinary"
        self.exact = exact_point(point.tolist())
        self.around = Surroundings(program, point, columns)
        self.tolerance = self.around.tolerance
        self.value = stated(program, self.exact, 0)
        self.truth = truth_at(program, self.exact, 1)
        self.whole = np.array([to_float(x) for x in self.truth.numbers]).reshape(program.shape(1))
        self.gradient = self.around.own_part(self.whole)
        self.jumped = any(not agree(v, self.value, self.tolerance) for v in self._values())

    @property
    def is_decided(self) -> bool:
        """Whether the limits were enough to test the edge's promise."""
        if self.kind == "undefined":
            return True
        return bool(len(self.around.sides if self.kind == "pole" else self.around.gradients))

    def faults(self) -> Faults:
        if self.truth.claims[self.columns[0]] == Claim.UNSPECIFIED:
            yield "a formula of the gradient has no value"
        elif np.isnan(self.value).any() and self.kind not in ("pole", "undefined"):
            yield "the op's formula has no value; give the edge a `value`"
        elif self.is_decided:
            yield from _RULES[self.kind](self)

    def _values(self) -> list[Floats]:
        return [side.value for side in self.around.sides if not np.isnan(side.value).any()]

    def _continuous(self) -> Faults:
        for value in self._values():
            if not agree(value, self.value, self.tolerance):
                yield f"the value is {show(self.value)}, but it tends to {show(value)}"

    def _differentiable(self) -> Faults:
        yield from self._continuous()
        for limit in self.around.gradients:
            if not agree(limit, self.gradient, self.tolerance):
                yield f"the gradient is {show(self.gradient)}, but it tends to {show(limit)}"

    def _smooth(self) -> Faults:
        yield from self._differentiable()
        if not (self.edge and self.edge.has_hessian) or self.program.max_order < 2:
            return
        block = np.ix_(range(self.program.m), self.columns, self.columns)
        hessian = stated(self.program, self.exact, 2)[block]
        for side in self.around.sides:
            limit = self.around.limit(side.direction, 2)[block]
            if not np.isnan(limit).any() and not agree(limit, hessian, self.tolerance):
                yield (
                    f"the Hessian is {show(hessian)}, but it tends to {show(limit)}; "
                    "`value` must hold to second order, or set `has_hessian = false`"
                )

    @cached_property
    def _admissible_set(self) -> AdmissibleSet:
        return next(a for a in self.truth.admissible_sets if list(a.columns) == self.columns)

    def _placed(self, part: Floats) -> Floats:
        gradient = self.whole.copy()
        gradient[:, self.columns] = part.reshape(self.program.m, -1)
        return gradient

    def _admits(self, part: Floats) -> bool:
        if self.kind == "jump":
            return any(agree(part, side, self.tolerance) for side in self._corners())
        return admits(
            self._admissible_set, self.point, self._placed(part), max(self.tolerance, 1e-9)
        )

    def _corners(self) -> list[Floats]:
        corners = self._admissible_set.corners
        rows = [] if corners is None else list(corners)
        return [self.around.own_part(self._placed(corner)) for corner in rows]

    def _beyond_the_limits(self) -> list[Floats]:
        """Gradients a little outside the limits, which a set that is too large would admit."""
        limits = self.around.gradients
        step = np.abs(limits).max() / 16 or 1 / 16
        outward = [limit + (limit - limits.mean(axis=0)) / 16 for limit in limits[:4]]
        axes = np.eye(limits.shape[1])[:4] * step
        # Moving weight between two entries keeps their sum, which many sets fix.
        moves = [*axes, *-axes, *(a - b for a, b in itertools.permutations(axes, 2))]
        nudged = [limits[0] + move for move in moves]
        return [self.around.own_part(self._placed(part)) for part in outward + nudged]

    def _kink(self) -> Faults:
        yield from self._continuous()
        if np.isinf(self.around.gradients).any():
            yield "the slope grows without bound, so this is no kink"
            return
        claimed = self._corners() or list(filter(self._admits, self._beyond_the_limits()))
        for gradient in [*claimed, self.gradient]:
            if self.around.rules_out(gradient):
                yield f"it admits {show(gradient)}, which is no mixture of the gradient's limits"
                break
        if not self._admits(self.gradient):
            yield f"its canonical gradient {show(self.gradient)} is not admissible"
        for limit in self.around.gradients:
            if not self._admits(limit):
                yield f"the gradient tends to {show(limit)}, which it does not admit"
            # The least element is the one from which no step towards a limit leads nearer to 0.
            gain = self.gradient @ (self.gradient - limit)
            if gain > max(self.tolerance, 1e-9) * (self.gradient @ self.gradient + limit @ limit):
                yield f"its canonical gradient {show(self.gradient)} is not the one of least norm"

    def _jump(self) -> Faults:
        limits = self.around.gradients
        for limit in limits:
            if not self._admits(limit):
                yield f"the gradient tends to {show(limit)}, which is not among its `sides`"
        for corner in self._corners():
            if not any(agree(corner, limit, self.tolerance) for limit in limits):
                yield f"no side has the gradient {show(corner)}"
        sides = self.around.sides
        taken = [s.gradient for s in sides if agree(s.value, self.value, self.tolerance)]
        if not any(agree(self.gradient, limit, self.tolerance) for limit in taken or limits):
            yield f"its gradient {show(self.gradient)} is not that of the side the value takes"

    def _infinite_slope(self) -> Faults:
        yield from self._continuous()
        sides = self.around.sides
        if all(np.isfinite(side.gradient).all() for side in sides):
            yield f"the gradient tends to {show(sides[0].gradient)}, which is finite"

    def _undefined(self) -> Faults:
        limits = self.around.gradients
        if not len(limits) or len(limits) < len(self.around.sides):
            return
        if np.isinf(self.point).any():
            together = self.around.value_along(np.zeros(len(self.point)))
            ends = ([*(side.value for side in self.around.sides), together], limits)
            if all(agree(row, rows[0], self.tolerance) for rows in ends for row in rows):
                yield f"the gradient has the limit {show(limits[0])}"
        elif np.isfinite(limits).all():
            yield "the gradient has a finite limit on every side: a jump, a kink or removable"
        elif not self.jumped:
            yield "the value is continuous and the slope unbounded: an infinite_slope"

    def _pole(self) -> Faults:
        sides = [side for side in self.around.sides if not np.isnan(side.value).any()]
        if sides and not any(np.isinf(side.value).any() for side in sides):
            yield f"the value tends to {show(sides[0].value)}, which is finite"
        if np.isnan(self.value).any():
            return
        # A zero's sign may choose the side.
        zeros = [column for column in self.columns if self.point[column] == 0]
        signs = np.signbit(self.point[zeros])
        facing = [side for side in sides if (np.signbit(side.direction[zeros]) == signs).all()]
        for side in facing or sides:
            if not agree(side.value, self.value, self.tolerance):
                yield f"the value is {show(self.value)}, but it tends to {show(side.value)}"


_RULES: dict[str, Callable[[EdgePoint], Faults]] = {
    "ordinary": EdgePoint._differentiable,
    "removable": EdgePoint._smooth,
    "at_infinity": EdgePoint._smooth,
    "kink": EdgePoint._kink,
    "jump": EdgePoint._jump,
    "infinite_slope": EdgePoint._infinite_slope,
    "undefined": EdgePoint._undefined,
    "pole": EdgePoint._pole,
}
