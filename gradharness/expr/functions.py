"""Transcendental functions on numbers with error bounds."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import mpmath
from mpmath import libmp
from mpmath.libmp import fone, fzero, mpf_add, mpf_sub

from gradharness.expr import arithmetic as ar
from gradharness.expr import special
from gradharness.expr.arithmetic import (
    ONE,
    ZERO,
    NeedsPrecision,
    NotReal,
    Number,
    OutOfReach,
    Raw,
    Singular,
    magnitude,
)

PERIODIC = frozenset({"sin", "cos", "tan", "sinpi", "cospi"})

_GUARD_BITS = 12
# Past 2**this, reducing an argument would cost more than any point is worth.
_MAX_MAGNITUDE = 4_400
# exp(-2**17) is below 2**this, which no format tells from 0.
_VANISHED = -150_000


def _log(x: Raw, precision: int) -> Raw:
    # mpmath 1.3 mistakes a long number just above 1/4 for one just above 1.
    shortened = x if magnitude(x) in (0, 1) else libmp.mpf_pos(x, precision + 10, "n")
    return libmp.mpf_log(shortened, precision)


def _log1p(x: Raw, precision: int) -> Raw:
    if magnitude(x) < -precision:
        return x
    return _log(mpf_add(fone, x, 2 * precision + 10), precision)


def _expm1(x: Raw, precision: int) -> Raw:
    if magnitude(x) < -precision:
        return x
    return mpf_sub(libmp.mpf_exp(x, precision + 10 - min(magnitude(x), 0)), fone, precision)


def _cbrt(x: Raw, precision: int) -> Raw:
    root = libmp.mpf_cbrt(libmp.mpf_abs(x), precision) if x[1] else fzero
    return libmp.mpf_neg(root) if x[0] else root


def _acosh(x: Raw, precision: int) -> Raw:
    if libmp.mpf_lt(x, fone):
        raise NotReal
    excess = mpf_sub(x, fone, precision)
    root = libmp.mpf_sqrt(libmp.mpf_mul(excess, mpf_add(x, fone, precision)), precision)
    return _log1p(mpf_add(excess, root, precision), precision)


def _special(name: str, x: Raw, precision: int) -> Raw:
    with mpmath.workprec(precision):
        return special.FUNCTIONS[name](mpmath.mp.make_mpf(x))._mpf_


_PLAIN = ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan")
_HYPERBOLIC = ("sinh", "cosh", "tanh", "asinh", "atanh")
_FUNCTIONS: dict[str, Callable[[Raw, int], Raw]] = {
    **{name: getattr(libmp.libelefun, f"mpf_{name}") for name in _PLAIN[1:] + _HYPERBOLIC},
    **{name: partial(_special, name) for name in special.FUNCTIONS},
    "sqrt": libmp.mpf_sqrt,
    "sinpi": libmp.mpf_sin_pi,
    "cospi": libmp.mpf_cos_pi,
    "log": _log,
    "log1p": _log1p,
    "expm1": _expm1,
    "cbrt": _cbrt,
    "acosh": _acosh,
}
_ANY_SIZE = frozenset({"sqrt", "cbrt", "log", "log1p", "atan", "asinh", "acosh"})

_INF, _NONE = math.inf, math.nan
_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("sqrt", "log", "log1p", "acosh"), (_NONE, _INF)),
    **dict.fromkeys(("cbrt", "sinh", "asinh"), (-_INF, _INF)),
    "exp": (0, _INF),
    "expm1": (-1, _INF),
    "cosh": (_INF, _INF),
    "tanh": (-1, 1),
    **special.LIMITS,
}


@lru_cache(maxsize=1 << 15)
def _at(name: str, x: Raw, precision: int) -> Raw:
    if x[1] and magnitude(x) > _MAX_MAGNITUDE and name not in _ANY_SIZE:
        raise OutOfReach
    try:
        y = _FUNCTIONS[name](x, precision + _GUARD_BITS)
    except ZeroDivisionError:
        raise Singular from None
    except ValueError:
        raise NotReal from None
    except (OverflowError, libmp.NoConvergence):
        raise OutOfReach from None
    if ar.is_infinite(y):
        raise Singular
    return y


def apply(name: str, a: Number, precision: int) -> Number:
    x, error = a
    if ar.is_infinite(x):
        return _at_infinity(name, x[0] == 0, precision)
    if name == "exp" and x[0] and magnitude(x) > 17 and _beyond_resolving(a):
        return fzero, _VANISHED
    if error is not None:
        return _apply_to_inexact(name, x, error, precision)
    y = _at(name, x, precision)
    if y == fzero or (y == fone and x == fzero) or (name == "sqrt" and libmp.mpf_mul(y, y) == x):
        return y, None
    return ar.rounded(y, precision)


def _beyond_resolving(a: Number) -> bool:
    """Whether a large number is known well enough in size, but not to the nearest unit."""
    x, error = a
    if error is not None and error > magnitude(x) - 8:
        return False
    return magnitude(x) > _MAX_MAGNITUDE or (error is not None and error > -8)


def _at_infinity(name: str, positive: bool, precision: int) -> Number:
    if name == "atan":
        return _times_pi(0.5 if positive else -0.5, precision)
    limit = _LIMITS.get(name, (_NONE, _NONE))[positive]
    if math.isnan(limit):
        raise Singular
    return ar.from_float(float(limit))


_GROWING = frozenset({"exp", "expm1", "sinh", "cosh"})
_LEVELLING = frozenset({"atan", "asinh", "tanh", "erf", "log1p"})  # slope below 2 / max(1, |x|)
_CALM_AT_ZERO = _GROWING | _LEVELLING | PERIODIC | {"asin", "acos", "atanh", "erfc"}


def _apply_to_inexact(name: str, x: Raw, error: int, precision: int) -> Number:
    """The error grows by the function's slope, which is bounded here as a power of two."""
    if not x[1] or error > magnitude(x) - 8:
        if name not in _CALM_AT_ZERO or error > -16:
            raise NeedsPrecision
        return ar.rounded(_at(name, x, precision), precision, error + 2)
    if name in _GROWING | PERIODIC and error > -8:
        raise NeedsPrecision if magnitude(x) <= _MAX_MAGNITUDE else OutOfReach
    if name in ("sqrt", "cbrt"):
        y = _at(name, x, precision)
        slope = magnitude(y) - magnitude(x) + 1
    elif name == "log":
        y, slope = _at(name, x, precision), 2 - magnitude(x)
    elif name in _GROWING:
        y = _at(name, x, precision)
        slope = 1 + (magnitude(y) if name == "exp" else max(magnitude(y), 1))
    elif name in PERIODIC and name != "tan":
        y, slope = _at(name, x, precision), 2
    elif name in _LEVELLING and (name != "log1p" or not x[0] or magnitude(x) < 0):
        y, slope = _at(name, x, precision), 3 - max(magnitude(x), 1)
    else:
        return _apply_at_both_ends(name, x, error, precision)
    return ar.rounded(y, precision, error + slope)


def _apply_at_both_ends(name: str, x: Raw, error: int, precision: int) -> Number:
    """Without a bound on the slope, measure the rise across the interval."""
    ends = []
    for direction in (-1, 1):
        try:
            ends.append(_at(name, mpf_add(x, libmp.from_man_exp(direction, error)), precision))
        except NotReal:
            pass
        except Singular:
            raise NeedsPrecision from None
    if len(ends) < 2:
        raise NeedsPrecision if ends else NotReal
    rise = mpf_sub(ends[1], ends[0], 16)
    return ar.rounded(ends[0], precision, magnitude(rise) + 1 if rise[1] else None)


def pi(precision: int) -> Number:
    return ar.rounded(libmp.mpf_pi(precision), precision)


def _times_pi(factor: float, precision: int) -> Number:
    return ar.mul(ar.from_float(factor), pi(precision), precision)


def has_sign_bit(a: Number) -> bool:
    return a is ar.NEGATIVE_ZERO or ar.sign(a) < 0


def atan2(y: Number, x: Number, precision: int) -> Number:
    if x == ZERO:
        if ar.sign(y) == 0:
            raise Singular
        return _times_pi(ar.sign(y) / 2, precision)
    try:
        side = ar.sign(x)
    except NeedsPrecision:
        turned = ar.neg(apply("atan", ar.div(x, y, precision), precision))
        return ar.add(_times_pi(ar.sign(y) / 2, precision), turned, precision)
    angle = apply("atan", ar.div(y, x, precision), precision)
    if side > 0:
        return angle
    return ar.add(angle, _times_pi(-1 if has_sign_bit(y) else 1, precision), precision)


def power(base: Number, exponent: Number, precision: int) -> Number:
    y, y_error = exponent
    if exponent == ZERO:
        return ONE
    if ar.sign(base) == 0:
        if ar.sign(exponent) < 0:
            raise Singular
        return ZERO
    whole = y_error is None and y[1] and y[2] >= 0
    if whole and magnitude(y) <= 6:
        result = ar.integer_power(base, abs(libmp.to_int(y)), precision)
        return ar.div(ONE, result, precision) if y[0] else result
    if ar.sign(base) > 0:
        logarithm = apply("log", base, precision)
        return apply("exp", ar.mul(exponent, logarithm, precision), precision)
    if not whole:
        ar.floor(exponent, precision)  # asks for precision unless it surely is no whole number
        raise NotReal
    result = power(ar.neg(base), exponent, precision)
    return ar.neg(result) if y[2] == 0 else result
