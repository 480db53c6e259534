"""Arithmetic as a framework does it: no error bounds, and infinity or NaN where a value is missing.

It decides no truth. It steers the hunt for edges, and follows a fault to its cause.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from mpmath import libmp, mpf

from gradharness.exact.arithmetic.bounded_functions import MAX_MAGNITUDE
from gradharness.exact.expr import incomplete
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Function
from gradharness.exact.expr.primitives import FUNCTIONS

_PRECISION = 53


def is_finite(x: Any) -> bool:
    return bool(x - x == 0)


class Plain:
    def __init__(self, number: Callable[[Any], Any] = float) -> None:
        """With `mpf` for a number, nothing overflows or underflows."""
        self._number = number

    def constant(self, number: Fraction) -> Any:
        return self._number(mpf(number.numerator) / number.denominator)

    def infinity(self, signed: float) -> Any:
        return self._number(signed)

    def pi(self) -> Any:
        return self._number(math.pi)

    def neg(self, a: Any) -> Any:
        return -a

    def add(self, a: Any, b: Any) -> Any:
        return a + b

    def mul(self, a: Any, b: Any) -> Any:
        return a * b

    def div(self, a: Any, b: Any) -> Any:
        return a / b if b else a * math.inf

    def integer_power(self, a: Any, exponent: int) -> Any:
        return a * a if exponent == 2 else self._number(mpf(a) ** exponent)

    def power(self, a: Any, b: Any) -> Any:
        if b == 0 or (a < 0 and is_finite(b) and b == int(b)):
            return self._number(mpf(a) ** int(b))
        return self.call(FUNCTIONS["exp"], b * self.call(FUNCTIONS["log"], a))

    def call(self, function: Function, a: Any) -> Any:
        raw = mpf(a)._mpf_
        if not is_finite(a) or (raw[2] + raw[3] > MAX_MAGNITUDE and not function.any_size):
            return self._number(function.limits[bool(a > 0)] if a == a else a)
        try:
            return self._number(mpf(function.mpmath(raw, _PRECISION)))
        except (ZeroDivisionError, OverflowError, libmp.NoConvergence):
            return self._number(math.inf)
        except ValueError:
            return self._number(math.nan)

    def tail(self, tail: Tail, args: Sequence[Any]) -> Any:
        if all(map(is_finite, args)):
            with suppress(ValueError, ZeroDivisionError, libmp.NoConvergence):
                return self._number(incomplete.evaluate(tail, [*map(mpf, args)])[0])
        return self._number(math.nan)

    def order(self, a: Any, b: Any) -> int:
        return 0 if a == b else 1 if a > b else -1

    def is_infinite(self, a: Any) -> bool:
        return bool(abs(a) == math.inf)

    def sign_bit(self, a: Any) -> tuple[bool, int]:
        return bool(a < 0), self.order(a, 0)

    def floor(self, a: Any) -> tuple[Any, int]:
        below = self._number(math.floor(a)) if abs(a) < 2**_PRECISION else a
        return below, int(below != a)

    def atan2(self, y: Any, x: Any) -> tuple[Any, int]:
        return self._number(math.atan2(y, x)), 1

    def maximum(self, numbers: Sequence[Any]) -> tuple[Any, int, int]:
        best = max(range(len(numbers)), key=lambda k: (numbers[k] != numbers[k], numbers[k]))
        return numbers[best], best, 0 if numbers.count(numbers[best]) > 1 else best + 1

    def choose(self, index: int, options: Sequence[Node], run: Callable[[Node], Any]) -> Any:
        return run(options[index])
