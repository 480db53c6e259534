"""Special functions of a real number, right to mpmath's working precision in relative terms.

mpmath's own overflow on huge arguments, go complex or take seconds on negative ones, and lose
digits near their zeros. These take any finite mpf, however many bits it has. They raise
ZeroDivisionError at a pole and ValueError outside the real domain.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from statistics import NormalDist

import mpmath
from mpmath import mp, mpf

from gradharness.exact.expr.elementary import Raw

GUARD_BITS = 32

Function = Callable[[mpf], mpf]


def _size(x: mpf) -> mpf:
    """|x| with all of its bits; abs() would round."""
    return mpmath.fneg(x, exact=True) if x < 0 else x


def _square(x: mpf) -> mpf:
    return mpmath.fmul(x, x, exact=True)


def _sum_without_cancellation(terms_of: Callable[[], list[mpf]]) -> mpf:
    """A sum that is not zero, its terms computed again with as many more bits as cancel."""
    extra = 0
    while True:
        with mp.extraprec(extra):
            terms = terms_of()
            total = mpmath.fsum(terms)
            lost = max(map(mpmath.mag, terms)) - mpmath.mag(total) if total else mp.prec
        if lost <= extra + GUARD_BITS // 2:
            return total
        extra = max(2 * extra, lost)


# The error function and its inverses


def _far_in_the_tail(x: mpf) -> bool:
    """Whether exp(-x²), the least term of erfc's asymptotic series, is negligible."""
    return bool(x > 0 and x * x > 0.7 * mp.prec + 8)


def _erf(x: mpf) -> mpf:
    return mpmath.sign(x) if _far_in_the_tail(abs(x)) else mpmath.erf(x)


def _erfc(x: mpf) -> mpf:
    if _far_in_the_tail(x):
        return _erfcx(x) / mpmath.exp(_square(x))
    with mp.extraprec(int(1.5 * x * x) if x > 0 else 0):
        return 1 - _erf(x)


def _erfcx(x: mpf) -> mpf:
    if not _far_in_the_tail(x):
        return _erfc(x) * mpmath.exp(_square(x))
    ratio = int(mpmath.ldexp(1 / (2 * x * x), 2 * mp.prec))
    total, term, k = 0, 1 << mp.prec, 0
    while term:
        total += -term if k % 2 else term
        term = term * (2 * k + 1) * ratio >> 2 * mp.prec
        k += 1
    return mpmath.ldexp(total, -mp.prec) / (x * mpmath.sqrt(mp.pi))


def _newton(start: mpf, step_at: Function) -> mpf:
    root = start
    while True:
        step = step_at(root)
        root -= step
        # The next step would be about the square of this one.
        if abs(step) <= mpmath.ldexp(abs(root), -mp.prec // 2):
            return root


def _inverse_of_tail(q: mpf) -> mpf:
    """The y with erfc(y) = q, for q up to 1/2."""
    if q < 0:
        raise ValueError("outside the domain")
    if q == 0:
        raise ZeroDivisionError("pole")
    log_q = mpmath.log(q)

    def step_at(y: mpf) -> mpf:
        scaled = _erfcx(y)
        return (y * y + log_q - mpmath.log(scaled)) * scaled * mpmath.sqrt(mp.pi) / 2

    if q < 1e-300:
        return _newton(mpmath.sqrt(-log_q), step_at)
    return _newton(mpf(-NormalDist().inv_cdf(float(q) / 2) / math.sqrt(2)), step_at)


def _erfinv(x: mpf) -> mpf:
    if abs(x) > 0.5:
        return mpmath.sign(x) * _inverse_of_tail(1 - _size(x))
    slope = mpmath.sqrt(mp.pi) / 2
    start = x * slope if abs(x) < 1e-5 else NormalDist().inv_cdf((1 + float(x)) / 2) / math.sqrt(2)
    return _newton(mpf(start), lambda y: (mpmath.erf(y) - x) * slope * mpmath.exp(y * y))


def _ndtri(p: mpf) -> mpf:
    twice = mpmath.ldexp(p, 1)
    if p < 0.25:
        return -mpmath.sqrt(2) * _inverse_of_tail(twice)
    if p > 0.75:
        return mpmath.sqrt(2) * _inverse_of_tail(2 - twice)
    return mpmath.sqrt(2) * _erfinv(twice - 1)


# log|Γ| and its derivatives. Order -1 is log|Γ| itself, order 0 is digamma.


@cache
def _stirling_coefficient(order: int, k: int) -> tuple[int, int]:
    numerator, denominator = mpmath.bernfrac(2 * k)
    if order > 0:
        return numerator * math.perm(2 * k + order - 1, order - 1), denominator
    return numerator, denominator * math.perm(2 * k, 1 - order)


def _stirling_terms(order: int, y: mpf) -> list[mpf]:
    """The asymptotic series at a large y, up to the sign (-1)^(order + 1)."""
    series, power, ratio = mpf(0), mpf(1), 1 / (y * y)
    for k in count(1):
        numerator, denominator = _stirling_coefficient(order, k)
        power *= ratio
        term = power * numerator / denominator
        series += term
        if mpmath.mag(term) < -mp.prec:
            break
    if order == -1:
        return [(y - 0.5) * mpmath.log(y), -y, mpmath.log(2 * mp.pi) / 2, series * y]
    if order == 0:
        return [-mpmath.log(y), 1 / (2 * y), series]
    return [(math.factorial(order - 1) * (1 + order / (2 * y)) + series) / y**order]


def _recurrence_terms(order: int, x: mpf, steps: int) -> list[mpf]:
    """What the function at x has beyond the function at x + steps, up to the same sign."""
    # Integers are much quicker than mpf. Only x itself, which may be tiny, needs to float.
    bits = mp.prec + GUARD_BITS
    point = min(bits, max(0, -x.exp))
    whole = int(mpmath.ldexp(x, point))
    shifted = [whole + (k << point) for k in range(1, steps)]
    if order == -1:
        products = (math.prod(shifted[k : k + 8]) for k in range(0, steps, 8))
        product = mpmath.ldexp(mpmath.fprod(products), -point * len(shifted))
        return [-mpmath.log(x * product)]
    one = 1 << (bits + point * (order + 1))
    rest = mpmath.ldexp(sum(one // y ** (order + 1) for y in shifted), -bits)
    return [math.factorial(order) * (x ** -(order + 1) + rest)]


def _reflection_term(order: int, x: mpf) -> mpf:
    """The derivative of log(π / |sin πx|) of one order more."""
    sine = mpmath.sinpi(x)
    if order == -1:
        return mpmath.log(mp.pi / abs(sine))
    cot = mpmath.cospi(x) / sine
    numerators = (1, -2 * cot, 2 + 6 * cot**2, -16 * cot - 24 * cot**3)
    factor = numerators[order - 1] / sine**2 if order else -cot
    return mp.pi ** (order + 1) * factor


def _polygamma_terms(order: int, x: mpf) -> list[mpf]:
    sign = 1 if order % 2 else -1
    if x < 0:
        return [_reflection_term(order, x), *(-sign * t for t in _polygamma_terms(order, 1 - x))]
    large = mp.prec // 3 + 8
    steps = large - int(x) if x < large else 0
    terms = _stirling_terms(order, x + steps)
    if steps:
        terms += _recurrence_terms(order, x, steps)
    return [sign * term for term in terms]


def _polygamma(order: int, x: mpf) -> mpf:
    if x <= 0 and mpmath.isint(x):
        raise ZeroDivisionError("pole")
    if order == -1 and x in (1, 2):
        return mpf(0)
    return _sum_without_cancellation(lambda: _polygamma_terms(order, x))


# Modified Bessel functions of the first kind


def _bessel(order: int, scaled: bool, x: mpf) -> mpf:
    """I₀ or I₁, times exp(-|x|) if scaled."""
    size, bits = _size(x), mp.prec
    total, term, k = 0, 1 << bits, 0
    # The asymptotic series leaves out a part of relative size exp(-2|x|).
    if size > 0.35 * bits + 8:
        ratio = int(mpmath.ldexp(1 / (8 * size), 2 * bits))
        # It diverges past its smallest term, and rounding down can hold a negative one above 1.
        while abs(term) > 1 and k < 2 * size:
            total += term
            k += 1
            term = term * ((2 * k - 1) ** 2 - 4 * order) * ratio // k >> 2 * bits
        result = mpmath.ldexp(total, -bits) / mpmath.sqrt(2 * mp.pi * size)
        result *= 1 if scaled else mpmath.exp(size)
    else:
        ratio = int(mpmath.ldexp(size * size, bits - 2))
        while term:
            total += term
            k += 1
            term = (term * ratio >> bits) // (k * (k + order))
        result = mpmath.ldexp(total, -bits) * (size / 2) ** order
        result /= mpmath.exp(size) if scaled else 1
    return -result if order and x < 0 else result


def _trisect(x: mpf) -> mpf:
    """cos(acos(x) / 3), the largest root of 4y³ - 3y = x. Unlike acos, it is smooth at 1."""
    if x < -1:
        raise ValueError("outside the domain")
    return mpmath.cos(mpmath.acos(x) / 3) if x <= 1 else mpmath.cosh(mpmath.acosh(x) / 3)


def _guarded(function: Function) -> Function:
    def rounded(x: mpf) -> mpf:
        with mp.extraprec(GUARD_BITS):
            result = function(x)
        return +result

    return rounded


_UNGUARDED: dict[str, Function] = {
    "erf": _erf,
    "erfc": _erfc,
    "erfcx": _erfcx,
    "erfinv": _erfinv,
    "ndtri": _ndtri,
    "lgamma": partial(_polygamma, -1),
    "digamma": partial(_polygamma, 0),
    "trigamma": partial(_polygamma, 1),
    "tetragamma": partial(_polygamma, 2),
    "pentagamma": partial(_polygamma, 3),
    "hexagamma": partial(_polygamma, 4),
    "trisect": _trisect,
    "i0": partial(_bessel, 0, False),
    "i1": partial(_bessel, 1, False),
    "i0e": partial(_bessel, 0, True),
    "i1e": partial(_bessel, 1, True),
}
FUNCTIONS = {name: _guarded(function) for name, function in _UNGUARDED.items()}


def on_raw_numbers(name: str) -> Callable[[Raw, int], Raw]:
    def at(x: Raw, precision: int) -> Raw:
        with mp.workprec(precision):
            return FUNCTIONS[name](mp.make_mpf(x))._mpf_

    return at
