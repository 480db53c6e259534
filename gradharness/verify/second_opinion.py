"""Whether Arb agrees with a finding: that its expected numbers are right, and its answer is off.

Neither the oracle nor the judge is asked. At an edge the truth is taken from the limits around it.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import UsageError
from gradharness.exact.spaces.surfaces import RotationMatrix
from gradharness.exact.spaces.vector import UnitVector
from gradharness.exact.spec.model import Spec
from gradharness.floats import Floats, Format
from gradharness.inputs.cotangents import split_seeded_way, split_way
from gradharness.results.model import Finding
from gradharness.results.numbers import from_numbers, to_array
from gradharness.verify.arb import OpAtPoint
from gradharness.vocabulary import ORDER

_WITHOUT_A_NUMBER = ("pole", "infinite_slope", "undefined")
_STEEP = 30  # a slope that grows only like a logarithm has passed this at a neighbour


class CannotTell(Exception):
    """The finding does not hold enough for a second opinion. The message says what is missing."""


def objection(spec: Spec, fmt: Format, mode: str, finding: Finding) -> str | None:
    """None if Arb agrees with the finding; else why not."""
    if finding.got is None:
        return "it records no answer"
    if mode == "masked":  # a zero cotangent gives 0 whatever the op
        return None if any(from_numbers(finding.got)) else "0 is the right answer"
    if misfit := _misfit(spec, finding):
        return misfit
    with np.errstate(all="ignore"):
        return _Witness(spec, fmt, ORDER[mode], finding).objection()


def _misfit(spec: Spec, finding: Finding) -> str | None:
    inputs = finding.inputs
    if set(inputs) != set(spec.arg_names) or set(finding.params) != set(spec.params[0]):
        return f"its inputs and parameters are not those of {spec.name}"
    try:
        spec.length_for({name: to_array(x).shape for name, x in inputs.items()})
    except UsageError as error:
        return f"its inputs have the wrong length: {error}"
    return None


class _Witness:
    """One row of numbers: the value, one result's gradient, or one row of its Hessian."""

    def __init__(self, spec: Spec, fmt: Format, order: int, finding: Finding) -> None:
        inputs = {name: to_array(finding.inputs[name]) for name in spec.arg_names}
        self.curved = {arg.name: arg.kind for arg in spec.args if arg.kind.curved}
        self.cotangent, _ = split_way(finding.way, fmt)
        params = {name: float(x) for name, x in finding.params.items()}
        self.site = OpAtPoint(spec, inputs, params, cotangent=self.cotangent)
        self.spec, self.fmt, self.order = spec, fmt, order
        self.got = np.array(from_numbers(finding.got or []))
        self.expected = np.array(from_numbers(finding.expected or ["nan"] * len(self.got)))
        factor = split_seeded_way(finding.way)[0] ** order
        self.got, self.expected = self.got / factor, self.expected / factor
        self.output, self.row = (
            int(match[1]) if (match := re.search(rf"{word} (\d+)", finding.entry)) else 0
            for word in ("result", "row")
        )
        self.sign = 1.0

    def objection(self) -> str | None:
        m, n = len(self.site.value()), len(self.site.point)
        sizes = {len(self.got), len(self.expected), n if self.order else m}
        if len(sizes) > 1 or self.output >= m or self.row >= n:
            return "its numbers do not have the op's shape"
        truth = self._truth()
        if self.spec.either_sign and self.site.holds(self.spec.either_sign):
            self.sign = -1.0 if np.nansum(truth * self.expected) < 0 else 1.0
        got, truth = self._along_surfaces(self.got), self._along_surfaces(self.sign * truth)
        spacing = np.fmax(self.fmt.ulp(self._sizes(truth)), self.fmt.smallest * self.cotangent)
        right = np.abs(self.expected - truth) <= 2 * spacing
        right |= self.fmt.round(self.expected) == self.fmt.round(truth)
        if self.order:  # by a masked entry, nothing need be claimed
            right |= np.isnan(self.expected) & np.isinf(self.site.point)
        if not (right | np.isnan(truth)).all() and not self._needs_the_gradient:
            return f"Arb expects {_words(truth)}"
        if self._spread and self._outside_the_limits(self.sign * self.expected):
            return "the expected gradient is not admissible"
        if self._is_off(got, truth):
            return None
        if self._needs_the_gradient:
            raise CannotTell(
                "a Hessian on the sphere depends on the gradient, which is not recorded"
            )
        if (np.isnan(truth) & self._open & ~np.isnan(self.expected)).any() and not self._limits:
            raise CannotTell("Arb reaches no number there")
        return f"by Arb, the answer is within the rule's reach of {_words(truth)}"

    @property
    def _needs_the_gradient(self) -> bool:
        return self.order == 2 and bool(self.curved)

    def _numbers(self, site: OpAtPoint) -> Floats:
        if self.order == 0:
            return site.value()
        columns = range(len(site.point))
        parts = [site.slope(c) if self.order == 1 else site.curvature(self.row, c) for c in columns]
        return np.array([part[self.output] if len(part) > 1 else part[0] for part in parts])

    @cached_property
    def _own(self) -> Floats:
        return self._numbers(self.site)

    @cached_property
    def _kinds(self) -> NDArray[np.str_]:
        """For each number, the kind of the edge that it lies on."""
        edges = self.site.edges()
        if self.order == 0:
            return np.full(len(self.got), "pole" * any(edge.kind == "pole" for edge in edges))
        owners = [next((e for e in edges if a in e.args), None) for a in self.site.arguments]
        kinds = np.array([edge.kind if edge else "" for edge in owners], "U16")
        if self.order == 2:
            smooth = np.isin(kinds, ("", "removable", "at_infinity"))
            smooth &= [edge is None or edge.has_hessian for edge in owners]
            return np.where(smooth & smooth[self.row], kinds, "undefined")
        return kinds

    @cached_property
    def _open(self) -> NDArray[np.bool_]:
        """The numbers that only limits can give."""
        return np.isnan(self._own) & ~np.isin(self._kinds, _WITHOUT_A_NUMBER)

    def _limits_along(self, line: Floats) -> list[Floats]:
        direction = np.zeros(len(self.site.point))
        moving = self._open if self.order else np.ones(len(direction), bool)
        # The tilt keeps the neighbour off the edge.
        direction[moving] = line / np.abs(line).max() + np.sin(np.arange(len(line)) + 1) / 2**20
        rows = [self._numbers(self.site.beside((s * direction).tolist())) for s in (1, -1)]
        return [row[self._open] for row in rows if not np.isnan(row[self._open]).any()]

    @cached_property
    def _limits(self) -> list[Floats]:
        if not self._open.any():
            return []
        axes = np.eye(int(self._open.sum()) if self.order else len(self.site.point))
        limits = [limit for axis in axes for limit in self._limits_along(axis)]
        # At a cusp the sides' slopes are infinite and opposed, so no number is right.
        is_cusp = np.isposinf(limits).any(axis=0) & np.isneginf(limits).any(axis=0)
        return [] if self.order == 1 and np.all(is_cusp) else limits

    @property
    def _spread(self) -> bool:
        """Whether the sides disagree, as at a kink."""
        return any(not np.allclose(limit, self._limits[0], 1e-12, 0) for limit in self._limits)

    def _truth(self) -> Floats:
        """NaN where no single number is right."""
        truth = self._own.copy()
        if self.order:
            truth[np.isin(self._kinds, _WITHOUT_A_NUMBER)] = np.nan
        if self._limits and not self._spread:
            truth[self._open] = self._limits[0]
        return truth

    def _outside_the_limits(self, numbers: Floats) -> bool:
        """Whether a gradient is no side's at a jump, or no mixture of the sides' at a kink."""
        part = numbers[self._open]
        if self.order != 1 or not np.isfinite(part).all():
            return self.order == 1 and bool(np.isfinite(self._limits).all())
        slack = self.fmt.eps**0.5 * np.abs(part).max()
        if "jump" in self._kinds:
            return all(np.abs(part - limit).max() > slack for limit in self._limits)
        ones = np.ones(len(part))
        for line in (*np.eye(len(part)), ones, part, part - np.mean(self._limits, axis=0)):
            if line.any():
                normal = line / np.abs(line).max()
                heights = np.array([*self._limits, *self._limits_along(line)]) @ normal
                if not heights.min() - slack <= part @ normal <= heights.max() + slack:
                    return True
        return False

    def _along_surfaces(self, numbers: Floats) -> Floats:
        numbers = numbers.copy()
        for name, kind in self.curved.items() if self.order == 1 else ():
            own, element = np.array(self.site.arguments) == name, self.site.inputs[name]
            numbers[own] = _tangent(kind, element, numbers[own].reshape(element.shape)).ravel()
        return numbers

    @cached_property
    def _scales(self) -> Floats:
        """For each number, its vector's scale; NaN for a scalar."""
        site, arguments = self.site, np.array(self.site.arguments)
        scales = np.full(len(self.got), np.nan)
        if len(site.value()) == 1 and not (self.order and any(a.axes for a in self.spec.args)):
            return scales
        every = np.abs((site.value, site.gradient, site.hessian)[self.order]())
        every = np.nan_to_num(every, posinf=np.finfo(float).max)
        if self.order == 0:
            return np.full(len(self.got), every.max())
        if self.order == 2:
            every = every[:, arguments == arguments[self.row]]
        for name in self.spec.arg_names:
            block = [name, arguments[self.row]][: self.order]
            stated = np.prod([site.number(self.spec.scale.get(each, "0")) for each in block])
            stated = abs(stated) * self.cotangent
            scales[arguments == name] = np.fmax(every[..., arguments == name].max(), stated)
        return scales

    def _sizes(self, truth: Floats) -> Floats:
        return np.fmax(np.abs(truth), self._scales)

    def _is_off(self, got: Floats, truth: Floats) -> bool:
        if self._spread and self._outside_the_limits(self.sign * self.got):
            return True
        if self._misses_a_singularity(truth) or self._leaves_the_values_side():
            return True
        eps, sizes, error = self.fmt.eps, self._sizes(truth), np.abs(got - truth)
        if (np.isnan(got) & ~np.isnan(truth)).any():
            return True
        far = (error > 4 * self.fmt.ulp(sizes)) & ((error > eps**0.5 * sizes) | np.isinf(error))
        far &= got != self.fmt.round(truth)
        if self._needs_the_gradient:
            far &= np.isinf(got)
        if far.any() and self._breaks_an_invariant():
            return True
        tiny = eps * np.nan_to_num(self._scales, nan=self.cotangent * self._usual_slope())
        flipped = (np.sign(got) * np.sign(truth) < 0) & (np.abs(truth) >= 2 * tiny)
        far &= (error > 8 * tiny) | flipped
        if not far.any():
            return False
        nearby = [truth, *(self._along_surfaces(self.sign * row) for row in self._neighbours())]
        low, high = (self.fmt.round(end.reduce(nearby)) for end in (np.fmin, np.fmax))
        return bool((far & ((got < low) | (got > high))).any())

    def _usual_slope(self) -> float:
        """1, unless the slope is the same at every input of the op, and smaller."""
        if self.order != 1 or len(self.site.point) > 1:
            return 1.0
        slopes = {self._numbers(self.site.at(np.array([x])))[0] for x in (0.5, 1.5)}
        is_linear = slopes == {self._own[0]} and self._own[0] != 0
        return min(1.0, abs(self._own[0]) / self.cotangent) if is_linear else 1.0

    def _leaves_the_values_side(self) -> bool:
        """At a jump, whether the gradient is that of no side which has the point's own value."""
        if self.order != 1 or "jump" not in self._kinds or self.spec.either_sign:
            return False
        axes = np.eye(len(self.site.point))
        tilt = np.sin(np.arange(len(axes)) + 1) / 2**20
        sides = [self.site.beside((s * (axis + tilt)).tolist()) for axis in axes for s in (1, -1)]
        gaps = np.array([np.abs(side.value() - self.site.value()).max() for side in sides])
        taken = [side for side, gap in zip(sides, gaps, strict=True) if gap < 1e-6 * gaps.max()]
        slack = self.fmt.eps**0.5 * np.abs(self.got).max()
        return bool(taken) and all(np.abs(self._numbers(s) - self.got).max() > slack for s in taken)

    def _misses_a_singularity(self, truth: Floats) -> bool:
        """A finite number at a pole, or NaN at an infinite slope, where Arb sees it grow."""
        pole = (self._kinds == "pole") & np.isfinite(self.got)
        missed = np.isnan(truth) & (pole | (self._kinds == "infinite_slope") & np.isnan(self.got))
        if not missed.any():
            return False
        sides = itertools.product((1, -1), repeat=min(len(self.site.point), 3))
        for side in sides:
            near = self.site.beside(np.resize(side, len(self.site.point)).tolist())
            if (np.abs(self._numbers(near))[missed] > _STEEP * self.cotangent).any():
                return True
        return False

    def _neighbours(self) -> Iterator[Floats]:
        """The truth up to 2 ULP away along each axis, short of any edge."""
        point, piece = self.site.point, self.site.piece()
        for column, side in itertools.product(np.flatnonzero(np.isfinite(point)), (1, -1)):
            step = np.eye(len(point))[column] * side * self.fmt.ulp(point[column])
            for count in (1, 2):
                beyond = point + (count + 1) * step
                if np.isinf(beyond[column]) or self.site.at(beyond).piece() != piece:
                    break
                # A cone has one piece on both sides of its tip, so a step can land on the tip.
                if (near := self.site.at(point + count * step)).piece() == piece:
                    yield self._numbers(near)

    def _breaks_an_invariant(self) -> bool:
        if self.order != 1 or not self.spec.invariants or not np.isfinite(self.got).all():
            return False
        gradient = self.site.gradient()
        gradient[self.output] = self.got
        gradient /= self.cotangent
        for invariant in self.spec.invariants:
            match ast.parse(invariant, mode="eval").body:
                case ast.Compare(left=left, ops=[relation], comparators=[right]):
                    a, b = (self.site.number(ast.unparse(side), gradient) for side in (left, right))
                    excess = (a - b) / np.maximum(1, np.maximum(np.abs(a), np.abs(b)))
                    too_high = isinstance(relation, ast.Eq | ast.Lt | ast.LtE) * excess
                    too_low = isinstance(relation, ast.Eq | ast.Gt | ast.GtE) * -excess
                    if np.maximum(too_high, too_low).max() > self.fmt.eps**0.5:
                        return True
        return False


def _tangent(kind: type, element: Floats, direction: Floats) -> Floats:
    if kind is UnitVector:
        return direction - element * (direction @ element) / (element @ element)
    if kind is RotationMatrix:
        spin = element.T @ direction
        return element @ (spin - spin.T) / 2
    return direction / 2 + direction.T / 2


def _words(numbers: Floats) -> str:
    return " ".join(map(repr, numbers.tolist()))
