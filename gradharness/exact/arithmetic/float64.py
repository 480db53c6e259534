"""Float64 with error bounds, for millions of inputs of one variable at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradharness.exact.arithmetic import balls
from gradharness.exact.arithmetic.balls import Ball
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitive import Function
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.floats import Floats

_FINEST_TABLE = 2.0**-15


def in_float64(x: Floats, shift: Any = None, spacing: float = 0.0) -> Interpreter:
    """At x + shift. With a spacing, every x is a multiple of it."""
    arithmetic = Float64(x, shift, spacing)
    return Interpreter(arithmetic, [arithmetic.variable])


class Float64:
    """Both sides of a branch are computed. A condition is 1, 0 or, where it is open, NaN."""

    constant = staticmethod(balls.constant)
    neg = staticmethod(balls.neg)
    add = staticmethod(balls.add)
    mul = staticmethod(balls.mul)
    div = staticmethod(balls.div)
    integer_power = staticmethod(balls.integer_power)
    order = staticmethod(balls.compare)

    def __init__(self, x: Floats, shift: Any, spacing: float) -> None:
        self._x, self._shift, self._spacing = x, shift, spacing
        self.variable = Ball(x) if shift is None else balls.add(Ball(x), Ball(shift))

    def infinity(self, signed: float) -> Ball:
        return Ball(np.float64(signed))

    def pi(self) -> Ball:
        return balls.PI

    def power(self, a: Ball, b: Ball) -> Ball:
        return balls.call(FUNCTIONS["exp"], balls.mul(b, balls.call(FUNCTIONS["log"], a)))

    def call(self, function: Function, a: Ball) -> Ball:
        if a is not self.variable:
            return balls.call(function, a)
        repeats = function.name in ("sinpi", "cospi") and _FINEST_TABLE <= self._spacing <= 1
        if repeats and np.ndim(self._shift) == 0:
            return balls.on_lattice(function.name, self._x, self._spacing, self._shift)
        return balls.call(function, Ball(self._x), self._shift)

    def tail(self, tail: Tail, args: Sequence[Ball]) -> Ball:
        return Ball(args[-1].mid * np.nan)  # it is left to mpmath

    def is_infinite(self, a: Ball) -> Any:
        return 0 * (a.mid + a.radius)

    def sign_bit(self, a: Ball) -> tuple[Any, Any]:
        side = balls.sign(a)
        known = (np.abs(side) > 0) | ((side == 0) & (a is self.variable))
        return np.where(known, np.signbit(a.mid), np.nan), side

    def floor(self, a: Ball) -> tuple[Ball, Any]:
        below = balls.floor(a)
        return below, np.where((below.mid == a.mid) & (a.radius == 0), 0, below.mid + 0.5)

    def atan2(self, y: Ball, x: Ball) -> tuple[Ball, float]:
        return balls.UNKNOWN, np.nan

    def maximum(self, numbers: Sequence[Ball]) -> tuple[Ball, Any, Any]:
        side: Any = np.nan
        for index, own in enumerate(numbers):
            orders = [balls.compare(own, other) for i, other in enumerate(numbers) if i != index]
            least = np.minimum.reduce(np.broadcast_arrays(*orders))
            side = np.where(least > 0, index + 1, np.where(least == 0, 0, side))
        largest = np.maximum.reduce(np.broadcast_arrays(*(number.mid for number in numbers)))
        return Ball(largest, sum(number.radius for number in numbers)), side - 1, side

    def choose(self, index: Any, options: Sequence[Node], run: Callable[[Node], Any]) -> Any:
        chosen, *others = map(run, options)
        if options[0].is_condition:
            return np.where(index == 1, others[0], np.where(index == 0, chosen, np.nan))
        for position, other in enumerate(others, 1):
            chosen = balls.where(index == position, other, chosen)
        return balls.doubted(chosen, index >= 0)
