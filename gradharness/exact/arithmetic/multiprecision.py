"""The arithmetic of mpmath numbers with error bounds, at one precision."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic import bounded_functions as functions
from gradharness.exact.arithmetic.bounded import Number
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Function


class Mpmath:
    """Only the branches taken are run."""

    def __init__(self, precision: int) -> None:
        self._precision = precision

    def constant(self, number: Fraction) -> Number:
        return ar.from_ratio(*number.as_integer_ratio(), self._precision)

    def infinity(self, signed: float) -> Number:
        return ar.from_float(signed)

    def pi(self) -> Number:
        return functions.pi(self._precision)

    def neg(self, a: Any) -> Any:
        return ar.neg(a)

    def add(self, a: Any, b: Any) -> Any:
        return ar.add(a, b, self._precision)

    def mul(self, a: Any, b: Any) -> Any:
        return ar.mul(a, b, self._precision)

    def div(self, a: Any, b: Any) -> Any:
        return ar.div(a, b, self._precision)

    def integer_power(self, a: Any, exponent: int) -> Any:
        return ar.integer_power(a, exponent, self._precision)

    def power(self, a: Any, b: Any) -> Any:
        return functions.power(a, b, self._precision)

    def call(self, function: Function, a: Any) -> Any:
        return functions.apply(function, a, self._precision)

    def tail(self, tail: Tail, args: Sequence[Any]) -> Any:
        return functions.tail_at(tail, args, self._precision)

    def order(self, a: Any, b: Any) -> int:
        return ar.compare(a, b, self._precision)

    def is_infinite(self, a: Any) -> bool:
        return ar.is_infinite(a[0])

    def sign_bit(self, a: Any) -> tuple[bool, int]:
        return functions.has_sign_bit(a), ar.sign(a)

    def floor(self, a: Any) -> tuple[Number, Any]:
        below = ar.floor(a, self._precision)
        return below, 0 if below == a else below[0]

    def atan2(self, y: Any, x: Any) -> tuple[Number, int]:
        angle = functions.atan2(y, x, self._precision)
        return angle, 0 if y == ar.ZERO and ar.sign(x) < 0 else 1

    def maximum(self, numbers: Sequence[Number]) -> tuple[Number, int, int]:
        best, tied = 0, False
        for index in range(1, len(numbers)):
            order = self.order(numbers[index], numbers[best])
            if order > 0:
                best, tied = index, False
            tied = tied or order == 0
        return numbers[best], best, 0 if tied else best + 1

    def choose(self, index: int, options: Sequence[Node], run: Callable[[Node], Any]) -> Any:
        return run(options[index])
