"""Arrays of float64 that carry a bound on their own error.

A radius that is infinite or NaN means that nothing is known. Callers silence numpy's warnings.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import mpmath
import numpy as np

from gradharness.exact.expr.primitive import Course, Function
from gradharness.floats import Floats

ROUNDING = 2.0**-52  # twice the true bound, which also pays for rounding the radii
_LIBRARY = 4 * ROUNDING  # what numpy's functions are trusted to
_UNDERFLOW = 2.0**-500  # far below any format, yet its square is no slow subnormal


class Ball(NamedTuple):
    mid: Any
    radius: Any = np.float64(0)

    @property
    def is_exact(self) -> bool:
        return self.radius.ndim == 0 and self.radius == 0


UNKNOWN = Ball(np.float64(np.nan), np.float64(np.inf))
PI = Ball(np.float64(np.pi), np.float64(ROUNDING))


def constant(number: Fraction) -> Ball:
    if abs(number) > 2**1000:
        return UNKNOWN
    mid = np.float64(number)
    return Ball(mid) if Fraction(mid) == number else _rounded(mid, _UNDERFLOW)


def _rounded(mid: Any, inherited: Any, share: float = ROUNDING) -> Ball:
    radius = np.abs(mid)
    radius *= share
    radius += inherited
    return Ball(mid, radius)


def neg(a: Ball) -> Ball:
    return Ball(-a.mid, a.radius)


def add(a: Ball, b: Ball) -> Ball:
    mid = a.mid + b.mid
    if a.is_exact and b.is_exact:
        # Knuth's two-sum, so that exact results can still be found equal.
        part = mid - a.mid
        error = np.abs((a.mid - (mid - part)) + (b.mid - part))
        return Ball(mid, error) if np.any(error) else Ball(mid)
    return _rounded(mid, a.radius + b.radius)


def mul(a: Ball, b: Ball) -> Ball:
    if a.mid.ndim == 0 and b.is_exact and a.mid:
        return _rounded(a.mid * b.mid, _UNDERFLOW, ROUNDING + a.radius / abs(a.mid))
    inherited = _UNDERFLOW
    if not a.is_exact:
        inherited = inherited + a.radius * (np.abs(b.mid) + b.radius)
    if not b.is_exact:
        inherited = inherited + b.radius * np.abs(a.mid)
    return _rounded(a.mid * b.mid, inherited)


def div(a: Ball, b: Ball) -> Ball:
    mid = a.mid / b.mid
    if b.is_exact:
        return _rounded(mid, a.radius / np.abs(b.mid) + _UNDERFLOW)
    room = np.maximum(np.abs(b.mid) - b.radius, 0)
    return _rounded(mid, (a.radius + np.abs(mid) * b.radius) / room + _UNDERFLOW)


def integer_power(a: Ball, exponent: int) -> Ball:
    if exponent == 1:
        return a
    half = integer_power(a, exponent // 2)
    even = mul(half, half)
    return mul(even, a) if exponent % 2 else even


def where(condition: Any, a: Ball, b: Ball) -> Ball:
    mid = np.where(condition, a.mid, b.mid)
    return Ball(mid) if a.is_exact and b.is_exact else Ball(mid, np.where(condition, a[1], b[1]))


def doubted(a: Ball, sure: Any) -> Ball:
    return a if np.all(sure) else where(sure, a, UNKNOWN)


def sign(a: Ball) -> Any:
    """-1, 0 or 1; NaN where the radius leaves it open."""
    if a.is_exact:
        return np.sign(a.mid)
    return np.where((np.abs(a.mid) > a.radius) | (a.radius == 0), np.sign(a.mid), np.nan)


def compare(a: Ball, b: Ball) -> Any:
    return sign(Ball(a.mid - b.mid, (a.radius + b.radius) * (1 + 4 * ROUNDING)))


def floor(a: Ball) -> Ball:
    below = Ball(np.floor(a.mid))
    if a.is_exact:
        return below
    clear = np.minimum(a.mid - below.mid, below.mid + 1 - a.mid) > 2 * a.radius
    return doubted(below, clear | (a.radius == 0))


def call(function: Function, a: Ball, shift: Any = None) -> Ball:
    """The function at `a` + `shift`. A periodic one keeps a shift that the sum would lose."""
    if function.course is Course.PERIODIC:
        return _periodic(function.name, a, shift)
    if function.polygamma is not None:
        return doubted(_polygamma(function.polygamma, a.mid, shift), a.radius == 0)
    if function.float64 is None:
        return UNKNOWN
    return _monotone(function.float64, a if shift is None else add(a, Ball(shift)))


def _periodic(name: str, a: Ball, shift: Any) -> Ball:
    if name == "tan":
        return div(_periodic("sin", a, shift), _periodic("cos", a, shift))
    if name in ("sinpi", "cospi"):
        reduced = Ball(a.mid - 2 * np.rint(a.mid / 2), a.radius)  # exact
        return _of_half_turns(name, reduced if shift is None else add(reduced, Ball(shift)))
    return _sine(name, a) if shift is None else _shifted_sine(name, a, Ball(shift))


def _monotone(function: Any, a: Ball) -> Ball:
    mid = function(a.mid)
    if a.is_exact:
        return _rounded(mid, _UNDERFLOW, _LIBRARY)
    reach = a.radius + ROUNDING * np.abs(a.mid)
    rise = np.maximum(np.abs(function(a.mid + reach) - mid), np.abs(function(a.mid - reach) - mid))
    return _rounded(mid, 2 * rise + _UNDERFLOW, 3 * _LIBRARY)


def on_lattice(name: str, x: Floats, spacing: float, shift: float | None) -> Ball:
    """sinpi or cospi, from a table of one period, at multiples of a spacing below 1."""
    mids, radii = _period(name, spacing, shift)
    places = (x * (1 / spacing)).astype(np.int64) & (len(mids) - 1)
    return Ball(mids.take(places), radii.take(places))


@lru_cache(maxsize=32)
def _period(name: str, spacing: float, shift: float | None) -> Ball:
    return _periodic(name, Ball(np.arange(0, 2, spacing)), shift)


def _sine(name: str, a: Ball) -> Ball:
    return _rounded(getattr(np, name)(a.mid), a.radius, _LIBRARY)


def _shifted_sine(name: str, a: Ball, shift: Ball) -> Ball:
    sine, cosine = _sine("sin", a), _sine("cos", a)
    own, slope = (sine, cosine) if name == "sin" else (cosine, neg(sine))
    return add(mul(own, _sine("cos", shift)), mul(slope, _sine("sin", shift)))


def _of_half_turns(name: str, a: Ball) -> Ball:
    whole = np.rint(a.mid)
    rest = a.mid - whole
    # Through the sine alone, so that every zero keeps its relative accuracy.
    mid = np.sin(np.pi * (rest if name == "sinpi" else 0.5 - np.abs(rest)))
    mid *= 1 - 2 * np.abs(whole - 2 * np.rint(whole / 2))
    return _rounded(mid, 4 * a.radius, 2 * _LIBRARY)


_STEPS = 12  # from here on, eight terms of Stirling's series are right to 1e-18
_BERNOULLI = [float(Fraction(*mpmath.bernfrac(2 * k))) for k in range(1, 9)]


def _polygamma(order: int, x: Floats, shift: Any) -> Ball:
    """Order -1 is log|Γ|. The terms err by a few roundings of their total size."""
    moved = x if shift is None else x + shift
    negative = moved < 0
    y = np.where(negative, 1 - moved, moved)
    terms = []
    if np.min(y) < _STEPS:
        steps = [y + step for step in range(_STEPS)]
        if order < 0:
            terms = [-np.log(z) for z in steps]
        else:
            terms = [math.factorial(order) * (1 / z) ** (order + 1) for z in steps]
        y = y + _STEPS
    terms += _stirling_terms(order, y)
    total = sum(terms) * (1 if order % 2 else -1)
    own = Ball(total, 64 * ROUNDING * sum(map(np.abs, terms)))
    if not np.any(negative):
        return own
    return where(negative, add(_reflection(order, x, shift), neg(own) if order % 2 else own), own)


def _stirling_terms(order: int, y: Floats) -> list[Any]:
    """Up to the sign (-1)^(order + 1)."""
    ratio, series = 1 / (y * y), np.zeros_like(y)
    for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
        series += number * math.factorial(2 * k + order - 1) / math.factorial(2 * k)
        series *= ratio
    if order < 0:
        return [(y - 0.5) * np.log(y), -y, math.log(2 * math.pi) / 2, series * y]
    if order == 0:
        return [-np.log(y), 0.5 / y, series]
    return [(math.factorial(order - 1) * (1 + order / (2 * y)) + series) / y**order]


def _reflection(order: int, x: Floats, shift: Any) -> Ball:
    """The derivative of log(π / |sin πx|) of one order more."""
    ratio = div(PI, _periodic("sinpi", Ball(x), shift))
    if order < 0:
        return _monotone(np.log, Ball(np.abs(ratio.mid), ratio.radius))
    if order == 1:
        return mul(ratio, ratio)
    slope = neg(mul(ratio, _periodic("cospi", Ball(x), shift)))
    return slope if order == 0 else mul(add(slope, slope), mul(ratio, ratio))
