"""mpmath arithmetic that carries a bound on its own error.

Two precisions that agree prove nothing, since both may have cancelled to the same zero. A running
bound shows the cancellation, and tells how many more bits are needed.
"""

import math
from functools import lru_cache

from mpmath import libmp
from mpmath.libmp import finf, fninf, fone, fzero, mpf_add, mpf_div, mpf_neg, normalize

from gradharness.exact.expr.elementary import Raw, magnitude

Number = tuple[Raw, int | None]  # within 2**error of the truth; None if exact

# Polynomials of a few float64s stay exact within this, so their comparisons are decided at once.
_EXACT_BITS = 9_000

ZERO: Number = (fzero, None)
NEGATIVE_ZERO: Number = (fzero, None)  # equal to ZERO, and told apart by identity
ONE: Number = (fone, None)


class NoValue(Exception):
    """An expression gave no number."""


class Singular(NoValue):
    """A division by zero, a pole or an indeterminate form."""


class NotReal(NoValue):
    """A function was taken outside its real domain."""


class NeedsPrecision(NoValue):
    """The error bound is too wide to go on."""


class OutOfReach(NoValue):
    """No affordable precision will do."""


def from_float(x: float) -> Number:
    if x == 0:
        return NEGATIVE_ZERO if math.copysign(1, x) < 0 else ZERO
    return libmp.from_float(x), None


@lru_cache(maxsize=4096)
def from_ratio(numerator: int, denominator: int, precision: int) -> Number:
    if denominator.bit_count() == 1:
        return libmp.from_man_exp(numerator, 1 - denominator.bit_length()), None
    return rounded(libmp.from_rational(numerator, denominator, precision, "n"), precision)


def is_infinite(x: Raw) -> bool:
    return not x[1] and x[2] != 0


def rounded(z: Raw, precision: int, *errors: int | None) -> Number:
    """z, which was rounded to `precision` and also inherits up to three errors."""
    worst = z[2] + z[3] - precision if z[1] else None
    for error in errors:
        if error is not None and (worst is None or error > worst):
            worst = error
    return z, None if worst is None else worst + 2


def sign(a: Number) -> int:
    x, error = a
    if error is not None and (not x[1] or x[2] + x[3] <= error + 2):
        raise NeedsPrecision
    return 0 if x == fzero else -1 if x[0] else 1


def neg(a: Number) -> Number:
    (negative, mantissa, exponent, bits), error = a
    if mantissa:
        return (1 - negative, mantissa, exponent, bits), error
    if a == ZERO:
        return ZERO if a is NEGATIVE_ZERO else NEGATIVE_ZERO
    return mpf_neg(a[0]), a[1]


# `add` and `mul` take most of the oracle's time, so they work on the mantissas themselves.


def add(a: Number, b: Number, precision: int) -> Number:
    (x, x_error), (y, y_error) = a, b
    (x_sign, x_man, x_exp, x_bits), (y_sign, y_man, y_exp, y_bits) = x, y
    if not (x_man and y_man):
        if is_infinite(x) or is_infinite(y):
            if x == mpf_neg(y):
                raise Singular
            return a if is_infinite(x) else b
        if a == ZERO or b == ZERO:
            return ZERO if a == b and a is not b else b if a == ZERO else a
    gap = x_exp - y_exp
    if not (x_man and y_man) or abs(gap) + x_bits + y_bits >= _EXACT_BITS:
        return rounded(mpf_add(x, y, precision, "n"), precision, x_error, y_error)
    if gap > 0:
        x_man, x_exp = x_man << gap, y_exp
    else:
        y_man = y_man << -gap
    man = x_man + y_man if x_sign == y_sign else x_man - y_man
    if man < 0:
        x_sign, man = y_sign, -man
    bits = man.bit_length()
    if x_error is None and y_error is None:
        return normalize(x_sign, man, x_exp, bits, bits + 1, "n"), None
    z = normalize(x_sign, man, x_exp, bits, precision, "n")
    error = y_error if x_error is None or (y_error is not None and y_error > x_error) else x_error
    assert error is not None
    if bits and (own := z[2] + z[3] - precision) > error:
        error = own
    return z, error + 2


def _signed_zero(a: Number, b: Number) -> Number:
    """Of a product or a quotient. Its sign picks the side of `atan2`'s cut."""
    first, second = (x is NEGATIVE_ZERO or bool(x[0][0]) for x in (a, b))
    return NEGATIVE_ZERO if first != second else ZERO


def mul(a: Number, b: Number, precision: int) -> Number:
    (x, x_error), (y, y_error) = a, b
    (x_sign, x_man, x_exp, x_bits), (y_sign, y_man, y_exp, y_bits) = x, y
    if not (x_man and y_man):
        return _mul_zero_or_infinity(a, b)
    man = x_man * y_man
    if x_error is None and y_error is None and x_bits + y_bits < _EXACT_BITS:
        return (x_sign ^ y_sign, man, x_exp + y_exp, man.bit_length()), None
    z = normalize(x_sign ^ y_sign, man, x_exp + y_exp, man.bit_length(), precision, "n")
    error = z[2] + z[3] - precision
    if x_error is not None:
        if (inherited := x_error + y_exp + y_bits) > error:
            error = inherited
        if y_error is not None and x_error + y_error > error:
            error = x_error + y_error
    if y_error is not None and (inherited := y_error + x_exp + x_bits) > error:
        error = inherited
    return z, error + 2


def _mul_zero_or_infinity(a: Number, b: Number) -> Number:
    (x, x_error), (y, y_error) = a, b
    if is_infinite(x) or is_infinite(y):
        return infinity(sign(a) * sign(b))
    if a == ZERO or b == ZERO:
        return _signed_zero(a, b)
    return rounded(
        fzero,
        0,
        None if x_error is None or not y[1] else x_error + y[2] + y[3],
        None if y_error is None or not x[1] else y_error + x[2] + x[3],
        None if x_error is None or y_error is None else x_error + y_error,
    )


def div(a: Number, b: Number, precision: int) -> Number:
    (x, x_error), (y, y_error) = a, b
    if sign(b) == 0 or (is_infinite(x) and not y[1]):
        raise Singular
    if is_infinite(x):
        return infinity(sign(a) * sign(b))
    if a == ZERO or not y[1]:
        return _signed_zero(a, b)
    if x_error is None and y_error is None and x[1] % y[1] == 0:
        return mpf_div(x, y, x[3] + 1), None
    shift = 2 - magnitude(y)
    z = mpf_div(x, y, precision, "n")
    return rounded(
        z,
        precision,
        None if x_error is None else x_error + shift,
        None if y_error is None or not z[1] else y_error + magnitude(z) + shift,
    )


def integer_power(a: Number, exponent: int, precision: int) -> Number:
    """For an exponent of at least 1."""
    if exponent == 1:
        return a
    half = integer_power(a, exponent // 2, precision)
    even = mul(half, half, precision)
    return mul(even, a, precision) if exponent % 2 else even


def compare(a: Number, b: Number, precision: int) -> int:
    if a[1] is None and b[1] is None:
        return int(libmp.mpf_cmp(a[0], b[0]))
    return sign(add(a, neg(b), precision))


def floor(a: Number, precision: int) -> Number:
    x, error = a
    if error is None and x[2] >= 0:
        return a
    if is_infinite(x):
        return a
    if error is not None and error > -3:
        raise NeedsPrecision
    if magnitude(x) <= 0:
        below = libmp.fnone if sign(a) < 0 else fzero
    else:
        below = libmp.from_int(libmp.to_int(x, "f"))
    if error is not None:
        for whole in (below, mpf_add(below, fone)):
            compare(a, (whole, None), precision)
    return below, None


def infinity(direction: int) -> Number:
    if direction == 0:
        raise Singular
    return (finf if direction > 0 else fninf), None
