"""A spec's value, gradient and Hessian by Arb, whose error bounds are rigorous.

It reads the spec's `value` alone, never its stated gradient, and shares only the spec's text with
the oracle. Derivatives are the coefficients of power series along lines through the point.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from flint import arb, ctx

from gradharness.exact.spec.model import Spec, StatedEdge
from gradharness.floats import Floats
from gradharness.verify.formulas import Reader
from gradharness.verify.jets import NAN, ZERO, Ball, Imprecise, Jet, constant

_PRECISIONS = (256, 1536, 4096, 8192, 20_000)
_ACCURATE_BITS = 70
_NEGLIGIBLE, _ENORMOUS = arb(2) ** -1200, arb(2) ** 1100

# An infinite input stands this far out, and a neighbour this near: beyond any ratio of floats,
# and the neighbour beyond any ratio to the square of one.
_FAR, _NEAR = arb(2) ** 2200, arb(2) ** -3400

T = TypeVar("T")


@dataclass(frozen=True)
class OpAtPoint:
    """A spec's op at one point. Numbers come as the nearest float64, and NaN where none exists.

    A derivative exists here only if no branch changes along its line. With `towards`, the site is
    a neighbour so close in that direction that its numbers are the limits from that side.
    """

    spec: Spec
    inputs: Mapping[str, Floats]  # a scalar has shape ()
    params: Mapping[str, float]
    towards: Sequence[float] | None = None
    cotangent: float = 1.0  # multiplies each slope before it is rounded

    @property
    def point(self) -> Floats:
        return np.concatenate([np.ravel(numbers) for numbers in self.inputs.values()])

    @property
    def arguments(self) -> list[str]:
        """The argument that each coordinate belongs to."""
        return [name for name, numbers in self.inputs.items() for _ in range(np.size(numbers))]

    def at(self, point: Floats) -> "OpAtPoint":
        return OpAtPoint(self.spec, self._split(point), self.params, None, self.cotangent)

    def beside(self, direction: Sequence[float]) -> "OpAtPoint":
        return OpAtPoint(self.spec, self.inputs, self.params, direction, self.cotangent)

    def value(self) -> Floats:
        """Of shape (m,)."""
        return _settled(lambda: [jet.value for jet in self._along({})])

    def slope(self, column: int) -> Floats:
        """The derivative by one coordinate, of shape (m,)."""
        return _settled(lambda: [jet.first * self.cotangent for jet in self._along({column: 1})])

    def curvature(self, row: int, column: int) -> Floats:
        """The second derivative by two coordinates, of shape (m,)."""

        def balls() -> list[Ball]:
            if row == column:
                return [2 * jet.second for jet in self._along({row: 1})]
            # The mixed derivative is what differs between the two diagonals.
            rising, falling = (self._along({row: 1, column: sign}) for sign in (1, -1))
            return [(a.second - b.second) / 2 for a, b in zip(rising, falling, strict=True)]

        return _settled(balls)

    def gradient(self) -> Floats:
        """Of shape (m, n)."""
        return np.stack([self.slope(column) for column in range(len(self.point))], axis=-1)

    def hessian(self) -> Floats:
        """Of shape (m, n, n)."""
        every = range(len(self.point))
        upper = {(i, j): self.curvature(i, j) for i in every for j in every if i <= j}
        rows = [[upper[min(i, j), max(i, j)] for j in every] for i in every]
        return np.moveaxis(np.array(rows), -1, 0)

    def holds(self, condition: str) -> bool:
        """At the point as it is, infinities included. What has no meaning there does not hold."""
        return _decided(lambda: bool(np.all(self._reader({}, False).read(condition))), False)

    def edges(self) -> list[StatedEdge]:
        return [edge for edge in self.spec.edges if not edge.derived and self.holds(edge.at)]

    def piece(self) -> list[int] | None:
        """The branches taken, which are the same throughout one smooth piece."""

        def branches() -> list[int]:
            reader = self._reader({})
            self._evaluate(reader)
            for edge in (edge for edge in self.spec.edges if not edge.derived):
                reader.read(edge.at)
            return reader.branches

        return _decided(branches, None)

    def number(self, formula: str, gradient: Floats | None = None) -> Floats:
        """Any formula of the spec; given a gradient of shape (m, n), also one that reads `d_x`."""

        def balls() -> list[Ball]:
            reader = self._reader({})
            if gradient is not None:
                shape = np.shape(reader.read(self.spec.value))
                jets = np.frompyfunc(constant, 1, 1)(gradient.reshape(*shape, -1))
                reader.names |= {f"d_{name}": part for name, part in self._split(jets).items()}
            return [jet.value for jet in np.ravel(reader.numbers(formula))]

        return _settled(balls)

    def _split(self, flat: Any) -> dict[str, Any]:
        parts, start = {}, 0
        for name, numbers in self.inputs.items():
            block = flat[..., start : start + np.size(numbers)]
            parts[name] = block.reshape(flat.shape[:-1] + np.shape(numbers))[()]
            start += np.size(numbers)
        return parts

    def _reader(self, line: Mapping[int, int], finite: bool = True) -> Reader:
        jets = []
        for column, x in enumerate(self.point.tolist()):
            ball = _FAR * math.copysign(1, x) if finite and math.isinf(x) else arb(x)
            if self.towards is not None and self.towards[column]:
                ball += _NEAR * float(self.towards[column])
            minus_zero = ball.is_zero() and math.copysign(1, x) < 0
            jets.append(Jet(ball, arb(line.get(column, 0)), ZERO, column in line, minus_zero))
        params = {name: constant(float(number)) for name, number in self.params.items()}
        return Reader(self._split(np.array(jets)) | params, self.spec.define)

    def _evaluate(self, reader: Reader) -> list[Jet]:
        """The op: NaN outside its domain, and an edge's own value on that edge."""
        # The domain's boundary is no tie: from within, the formula's derivative holds on it.
        apart = Reader(reader.names, reader.definitions)
        inside = self.spec.domain is None or apart.read(self.spec.domain)
        reader.branches += apart.branches
        formula = self.spec.value
        for edge in self.spec.edges if inside else ():
            if edge.kind != "at_infinity" and edge.value and reader.read(edge.at):
                formula = edge.value
                break
        jets = np.ravel(reader.numbers(formula)).tolist()
        return jets if inside else [Jet(NAN, NAN, NAN)] * len(jets)

    def _along(self, line: Mapping[int, int]) -> list[Jet]:
        reader = self._reader(line)
        jets = self._evaluate(reader)
        return [Jet(jet.value, NAN, NAN) for jet in jets] if reader.on_a_tie else jets


def _decided(attempt: Callable[[], T], otherwise: T) -> T:
    for precision in _PRECISIONS:
        with ctx.workprec(precision):
            try:
                return attempt()
            except Imprecise:
                continue
    return otherwise


def _nearest(ball: Ball) -> float:
    """NaN if the ball is too wide to tell."""
    if abs(ball) < _NEGLIGIBLE:
        return 0.0
    if ball > _ENORMOUS or ball < -_ENORMOUS:
        return math.inf if ball > 0 else -math.inf
    accurate = ball.is_finite() and ball.rel_accuracy_bits() >= _ACCURATE_BITS
    return float(ball.mid()) if accurate else math.nan


def _settled(balls: Callable[[], list[Ball]]) -> Floats:
    numbers = np.array([math.nan])

    def attempt() -> None:
        nonlocal numbers
        numbers = np.array([_nearest(ball) for ball in balls()])
        if np.isnan(numbers).any():
            raise Imprecise

    _decided(attempt, None)
    return numbers
