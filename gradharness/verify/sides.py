"""What an op does around a point: the limits of its value and derivatives from each side."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mpmath import libmp

from gradharness.exact.arithmetic.bounded import NoValue, Number
from gradharness.exact.arithmetic.exact import Point, exact_point, resolve, to_float
from gradharness.exact.oracle.claims import FINEST
from gradharness.exact.oracle.convex import least_norm
from gradharness.exact.oracle.point import truth_at
from gradharness.exact.program.model import Program
from gradharness.exact.truth import Claim
from gradharness.floats import Floats

_HALVINGS = 100  # of the farther probe's step; the nearer one's is its square
_MAX_AXES = 4
_ROUNDS = 4


def tolerance_of(program: Program) -> float:
    """Samples lie on the unit sphere only as nearly as float32 can."""
    return 1e-5 if program.args.curved else 1e-12


def agree(a: Floats, b: Floats, tolerance: float) -> bool:
    """Relative to the largest finite entry."""
    both = np.abs(np.concatenate([np.ravel(a), np.ravel(b)]))
    slack = tolerance * both[np.isfinite(both)].max(initial=0)
    return bool(np.isclose(a, b, rtol=0, atol=slack).all())


def stated(program: Program, point: Point, order: int) -> Floats:
    """The oracle's numbers, shaped; NaN where it claims no single number."""
    truth = truth_at(program, point, order)
    numbers = np.array([to_float(x) for x in truth.numbers]).reshape(program.shape(order))
    smooth = np.array(truth.claims) == Claim.SMOOTH
    return np.where(smooth if order else smooth[0], numbers, np.nan)


def _limit(far: Floats, near: Floats) -> Floats:
    """NaN where the two probes do not decide it."""
    ratio = near / far
    # Squaring the step makes even the root of a logarithm grow by two fifths.
    rows = [(near == far) | (np.abs(ratio - 1) < 2**-40), np.abs(ratio) < 2**-10, ratio > 1.2]
    return np.select(rows, [near, 0.0, np.copysign(np.inf, near)], np.nan)


@dataclass(frozen=True)
class Side:
    direction: Floats
    value: Floats
    gradient: Floats  # flattened from shape (m, columns); NaN if this side has none


class Surroundings:
    """The sides of a point as some columns move. Infinite coordinates come in from far away."""

    def __init__(self, program: Program, point: Floats, columns: Sequence[int]) -> None:
        self.program, self.point, self.columns = program, point, list(columns)
        self.tolerance = tolerance_of(program)
        self._draw = random.Random(0)
        self.sides: list[Side] = []
        count = len(columns)
        for axis in np.eye(count)[:_MAX_AXES]:
            self.look_along(axis)
        for _ in range(count if 1 < count <= _MAX_AXES else 0):
            self.look_along(np.array([self._draw.uniform(-1, 1) for _ in columns]))

    @property
    def gradients(self) -> Floats:
        rows = [side.gradient for side in self.sides if not np.isnan(side.gradient).any()]
        return np.array(rows).reshape(len(rows), self.program.m * len(self.columns))

    def look_along(self, line: Floats) -> None:
        """Add both ends of a line, tilted so that it does not run along an edge."""
        for sense in (-1, 1):
            tilt = np.array([self._draw.uniform(-1, 1) for _ in line]) / 4096
            direction = np.zeros(self.program.n)
            direction[self.columns] = sense * line / np.abs(line).max() + tilt
            value = self.value_along(direction)
            if not np.isnan(value).all():
                self.sides.append(Side(direction, value, self.own_part(self.limit(direction, 1))))

    def value_along(self, direction: Floats) -> Floats:
        return _limit(*map(self._value, self._probes(direction)))

    def limit(self, direction: Floats, order: int) -> Floats:
        return _limit(*(stated(self.program, probe, order) for probe in self._probes(direction)))

    def own_part(self, gradient: Floats) -> Floats:
        """Of a gradient of shape (m, n), what is judged here."""
        tangential = self.program.args.along_tangents(self.point[None], gradient[None])[0]
        return tangential[:, self.columns].ravel()

    def rules_out(self, gradient: Floats) -> bool:
        """Whether a plane parts this gradient from every limit, even those that face it."""
        for _ in range(_ROUNDS):
            offsets = self.gradients - gradient
            gap = -least_norm(offsets)
            slack = max(self.tolerance, 1e-9) * np.abs([*self.gradients, gradient]).max()
            if np.abs(gap).max() <= slack:
                return False
            for row in gap.reshape(self.program.m, -1):
                if row.any():
                    self.look_along(row)
            # A tilted look can fall short of a round set's rim by about the square of the tilt.
            reach = ((self.gradients - gradient) @ gap).max() / np.linalg.norm(gap)
            if reach < -1000 * slack:
                return True
        return False

    def _probes(self, direction: Floats) -> list[Point]:
        sizes = [abs(math.frexp(x)[1]) for x in self.point.tolist()]
        step = _HALVINGS + 2 * max(sizes)
        return [self._moved(direction, halvings) for halvings in (step, 2 * step)]

    def _moved(self, direction: Floats, halvings: int) -> list[Number]:
        moved = exact_point(self.point.tolist())
        for column, (x, d) in enumerate(zip(self.point.tolist(), direction.tolist(), strict=True)):
            if math.isinf(x):
                far_away = libmp.from_float(math.copysign(2 + d, x))
                moved[column] = (libmp.mpf_shift(far_away, halvings), None)
            elif d:
                offset = libmp.mpf_shift(libmp.from_float(d), -halvings)
                moved[column] = (libmp.mpf_add(moved[column][0], offset), None)
        return moved

    def _value(self, point: Point) -> Floats:
        """The op's own formula where it has a value, so that no edge vouches for itself."""
        nodes = self.program.formulas.nodes(0)
        truth = truth_at(self.program, point, 0)
        if truth.location and truth.claims[0] != Claim.OUTSIDE:
            try:
                return np.array([to_float(x) for x in resolve(nodes, point, 80, FINEST.floor)])
            except NoValue:
                pass
        return np.array([to_float(x) for x in truth.numbers])
