"""Intervals in mpmath, for showing that a whole stretch of inputs holds no edge."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from mpmath import libmp
from mpmath.libmp import finf, fninf, fone, fzero, mpf_gt, mpf_le, mpf_lt

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Raw, is_infinite
from gradharness.exact.arithmetic.bounded_functions import apply
from gradharness.exact.arithmetic.exact import to_float
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Course, Function
from gradharness.exact.expr.primitives import FUNCTIONS

Interval = tuple[Raw, Raw]

# Enough to tell 1 + x from 1 at the smallest float32.
_BITS = 192
_EVERYTHING = (fninf, finf)
_WHOLE_WAVE = (libmp.fnone, fone)


class Unclear(NoValue):
    """A test may go both sides, or a function may be singular."""


def _sign(a: Interval) -> int:
    if mpf_gt(a[0], fzero):
        return 1
    if mpf_lt(a[1], fzero):
        return -1
    raise Unclear


def _exactly(x: float) -> Raw:
    return libmp.from_float(float(x))


def _monotone(function: Function, a: Interval) -> Interval:
    least, greatest = map(_exactly, function.domain)
    if mpf_lt(a[1], least) or mpf_gt(a[0], greatest):
        raise NotReal
    edges = (least, greatest, *map(_exactly, function.vertical))
    if any(mpf_le(a[0], edge) and mpf_le(edge, a[1]) for edge in edges):
        raise Unclear
    ends = [apply(function, (x, None), _BITS) for x in a]
    if any(y == fzero and error is not None for y, error in ends):
        raise Unclear  # too small to be told from 0
    low, high = (y for y, _ in ends)
    margin = libmp.mpf_shift(fone, 8 - _BITS)
    nearly_one = (libmp.mpf_sub(fone, margin), libmp.mpf_add(fone, margin))
    return libmp.mpi_mul((low, high) if mpf_le(low, high) else (high, low), nearly_one, _BITS)


class Intervals:
    """For one variable, `x`, whose inputs lie `spacing` apart between two ends."""

    def __init__(self, ends: tuple[float, float], spacing: float) -> None:
        self.x = _exactly(min(ends)), _exactly(max(ends))
        self.swing = 0.0  # the most radians through which a periodic function has turned
        self._spacing = spacing

    def constant(self, number: Fraction) -> Interval:
        p, q = number.numerator, number.denominator
        return libmp.from_rational(p, q, _BITS, "f"), libmp.from_rational(p, q, _BITS, "c")

    def infinity(self, signed: float) -> Interval:
        return _exactly(signed), _exactly(signed)

    def pi(self) -> Interval:
        return libmp.mpf_pi(_BITS, "f"), libmp.mpf_pi(_BITS, "c")

    def neg(self, a: Interval) -> Interval:
        return libmp.mpi_neg(a)

    def add(self, a: Interval, b: Interval) -> Interval:
        return libmp.mpi_add(a, b, _BITS)

    def mul(self, a: Interval, b: Interval) -> Interval:
        return libmp.mpi_mul(a, b, _BITS)

    def div(self, a: Interval, b: Interval) -> Interval:
        _sign(b)
        return libmp.mpi_div(a, b, _BITS)

    def integer_power(self, a: Interval, exponent: int) -> Interval:
        return libmp.libmpi.mpi_pow_int(a, exponent, _BITS)

    def power(self, a: Interval, b: Interval) -> Interval:
        if _sign(a) < 0:
            raise Unclear
        return _monotone(FUNCTIONS["exp"], self.mul(b, _monotone(FUNCTIONS["log"], a)))

    def call(self, function: Function, a: Interval) -> Interval:
        match function.course:
            case Course.MONOTONE:
                return _monotone(function, a)
            case Course.EVEN:
                return _monotone(function, libmp.mpi_abs(a))
            case Course.PERIODIC:
                return self._periodic(function.name, a)
            case Course.POLES if not mpf_gt(a[0], fzero):
                self.floor(a)  # which is unclear at a whole number
        return _EVERYTHING

    def tail(self, tail: Tail, args: Sequence[Interval]) -> Interval:
        return _EVERYTHING

    def _periodic(self, name: str, a: Interval) -> Interval:
        if name.endswith("pi"):
            if a is self.x and self._spacing >= 2:
                return _WHOLE_WAVE  # every input is a whole number of periods
            a = self.mul(a, self.pi())
        swing = to_float(libmp.mpf_sub(a[1], a[0], 53))
        self.swing = max(self.swing, swing)
        cosine, sine = libmp.libmpi.mpi_cos_sin(a, _BITS) if swing < 7 else [_WHOLE_WAVE] * 2
        if name == "tan":
            return self.div(sine, cosine)
        return sine if name.startswith("sin") else cosine

    def is_infinite(self, a: Interval) -> bool:
        if any(map(is_infinite, a)):
            raise Unclear
        return False

    def order(self, a: Interval, b: Interval) -> int:
        return _sign(libmp.mpi_sub(a, b, _BITS))

    def sign_bit(self, a: Interval) -> tuple[bool, int]:
        return _sign(a) < 0, _sign(a)

    def floor(self, a: Interval) -> tuple[Interval, Raw]:
        below = libmp.mpf_floor(a[0])
        if below == a[0] or below != libmp.mpf_floor(a[1]):
            raise Unclear
        return (below, below), below

    def atan2(self, y: Interval, x: Interval) -> tuple[Interval, int]:
        return (_exactly(-4), _exactly(4)), 1 if mpf_gt(x[0], fzero) else _sign(y)

    def maximum(self, numbers: Sequence[Interval]) -> tuple[Interval, int, int]:
        for index, own in enumerate(numbers):
            if all(mpf_gt(own[0], other[1]) for i, other in enumerate(numbers) if i != index):
                return own, index, index + 1
        raise Unclear

    def choose(self, index: int, options: Sequence[Node], run: Callable[[Node], Any]) -> Any:
        return run(options[index])
