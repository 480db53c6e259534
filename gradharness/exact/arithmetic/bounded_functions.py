"""Transcendental functions on numbers with error bounds."""

import math
from collections.abc import Sequence
from functools import lru_cache

from mpmath import libmp, mp
from mpmath.libmp import fone, fzero, mpf_add, mpf_sub

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic.bounded import (
    NeedsPrecision,
    NotReal,
    Number,
    OutOfReach,
    Singular,
)
from gradharness.exact.expr import incomplete
from gradharness.exact.expr.elementary import Raw, magnitude
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Course, Function, Steepness
from gradharness.exact.expr.primitives import FUNCTIONS

_EXP, _LOG, _SQRT, _ATAN = (FUNCTIONS[name] for name in ("exp", "log", "sqrt", "atan"))

_GUARD_BITS = 12
# Past 2**this, reducing an argument would cost more than any point is worth.
MAX_MAGNITUDE = 4_400
# exp(-2**17) is below 2**this, which no format tells from 0.
_VANISHED = -150_000


@lru_cache(maxsize=1 << 15)
def _at(function: Function, x: Raw, precision: int) -> Raw:
    if x[1] and magnitude(x) > MAX_MAGNITUDE and not function.any_size:
        raise OutOfReach
    try:
        y = function.mpmath(x, precision + _GUARD_BITS)
    except ZeroDivisionError:
        raise Singular from None
    except ValueError:
        raise NotReal from None
    except (OverflowError, libmp.NoConvergence):
        raise OutOfReach from None
    if ar.is_infinite(y):
        raise Singular
    return y


def apply(function: Function, a: Number, precision: int) -> Number:
    x, error = a
    if ar.is_infinite(x):
        return _at_infinity(function, x[0] == 0, precision)
    if function is _EXP and x[0] and magnitude(x) > 17 and _beyond_resolving(a):
        return fzero, _VANISHED
    if error is not None:
        return _apply_to_inexact(function, x, error, precision)
    y = _at(function, x, precision)
    if y == fzero or (y == fone and x == fzero) or (function is _SQRT and libmp.mpf_mul(y, y) == x):
        return y, None
    return ar.rounded(y, precision)


def _beyond_resolving(a: Number) -> bool:
    """Whether a large number is known well enough in size, but not to the nearest unit."""
    x, error = a
    if error is not None and error > magnitude(x) - 8:
        return False
    return magnitude(x) > MAX_MAGNITUDE or (error is not None and error > -8)


def _at_infinity(function: Function, positive: bool, precision: int) -> Number:
    if function is _ATAN:
        return _times_pi(0.5 if positive else -0.5, precision)
    limit = function.limits[positive]
    if math.isnan(limit):
        raise Singular
    return ar.from_float(float(limit))


def _apply_to_inexact(function: Function, x: Raw, error: int, precision: int) -> Number:
    """The error grows by the function's slope, which is bounded here as a power of two."""
    steepness = function.steepness
    if not x[1] or error > magnitude(x) - 8:
        if steepness in (Steepness.ROOT, Steepness.LOGARITHM, Steepness.UNKNOWN) or error > -16:
            raise NeedsPrecision
        return ar.rounded(_at(function, x, precision), precision, error + 2)
    if (steepness is Steepness.EXPONENTIAL or function.course is Course.PERIODIC) and error > -8:
        raise NeedsPrecision if magnitude(x) <= MAX_MAGNITUDE else OutOfReach
    may_near_the_end = x[0] and magnitude(x) >= 0 and function.domain[0] > -math.inf
    if steepness is Steepness.ROOT:
        y = _at(function, x, precision)
        slope = magnitude(y) - magnitude(x) + 1
    elif steepness is Steepness.LOGARITHM:
        y, slope = _at(function, x, precision), 2 - magnitude(x)
    elif steepness is Steepness.EXPONENTIAL:
        y = _at(function, x, precision)
        slope = 1 + (magnitude(y) if function is _EXP else max(magnitude(y), 1))
    elif steepness is Steepness.WAVE:
        y, slope = _at(function, x, precision), 2
    elif steepness is Steepness.LEVELLING and not may_near_the_end:
        y, slope = _at(function, x, precision), 3 - max(magnitude(x), 1)
    else:
        return _apply_at_both_ends(function, x, error, precision)
    return ar.rounded(y, precision, error + slope)


def _apply_at_both_ends(function: Function, x: Raw, error: int, precision: int) -> Number:
    """Without a bound on the slope, measure the rise across the interval."""
    ends = []
    for direction in (-1, 1):
        try:
            ends.append(_at(function, mpf_add(x, libmp.from_man_exp(direction, error)), precision))
        except NotReal:
            pass
        except Singular:
            raise NeedsPrecision from None
    if len(ends) < 2:
        raise NeedsPrecision if ends else NotReal
    rise = mpf_sub(ends[1], ends[0], 16)
    return ar.rounded(ends[0], precision, magnitude(rise) + 1 if rise[1] else None)


@lru_cache(maxsize=1 << 12)
def _tail_at(tail: Tail, args: tuple[Raw, ...], precision: int) -> Number:
    if any(ar.is_infinite(x) or (x[1] and abs(magnitude(x)) > 4 * MAX_MAGNITUDE) for x in args):
        raise OutOfReach
    try:
        with mp.workprec(precision + _GUARD_BITS):
            value, error = incomplete.evaluate(tail, [*map(mp.make_mpf, args)])
    except (ZeroDivisionError, libmp.NoConvergence):
        raise OutOfReach from None
    except ValueError:
        raise NotReal from None
    return ar.rounded(value._mpf_, precision, error)


def tail_at(tail: Tail, args: Sequence[Number], precision: int) -> Number:
    """The error of each argument adds the rise across its interval."""
    centre = tuple(x for x, _ in args)
    value, error = _tail_at(tail, centre, precision)
    for place, (x, own) in enumerate(args):
        if own is not None:
            if not x[1] or own > magnitude(x) - 8:
                raise NeedsPrecision
            moved = (*centre[:place], mpf_sub(x, libmp.from_man_exp(1, own)), *centre[place + 1 :])
            rise = mpf_sub(_tail_at(tail, moved, precision)[0], value, 16)
            value, error = ar.rounded(
                value, precision, error, magnitude(rise) + 1 if rise[1] else None
            )
    return value, error


def pi(precision: int) -> Number:
    return ar.rounded(libmp.mpf_pi(precision), precision)


def _times_pi(factor: float, precision: int) -> Number:
    return ar.mul(ar.from_float(factor), pi(precision), precision)


def has_sign_bit(a: Number) -> bool:
    return a is ar.NEGATIVE_ZERO or ar.sign(a) < 0


def atan2(y: Number, x: Number, precision: int) -> Number:
    if x == ar.ZERO:
        if ar.sign(y) == 0:
            raise Singular
        return _times_pi(ar.sign(y) / 2, precision)
    try:
        side = ar.sign(x)
    except NeedsPrecision:
        turned = ar.neg(apply(_ATAN, ar.div(x, y, precision), precision))
        return ar.add(_times_pi(ar.sign(y) / 2, precision), turned, precision)
    angle = apply(_ATAN, ar.div(y, x, precision), precision)
    if side > 0:
        return angle
    return ar.add(angle, _times_pi(-1 if has_sign_bit(y) else 1, precision), precision)


def power(base: Number, exponent: Number, precision: int) -> Number:
    y, y_error = exponent
    if exponent == ar.ZERO:
        return ar.ONE
    if ar.sign(base) == 0:
        if ar.sign(exponent) < 0:
            raise Singular
        return ar.ZERO
    whole = y_error is None and y[1] and y[2] >= 0
    if whole and magnitude(y) <= 6:
        result = ar.integer_power(base, abs(libmp.to_int(y)), precision)
        return ar.div(ar.ONE, result, precision) if y[0] else result
    if ar.sign(base) > 0:
        logarithm = apply(_LOG, base, precision)
        return apply(_EXP, ar.mul(exponent, logarithm, precision), precision)
    if not whole:
        ar.floor(exponent, precision)  # asks for precision unless it surely is no whole number
        raise NotReal
    result = power(ar.neg(base), exponent, precision)
    return ar.neg(result) if y[2] == 0 else result
