"""The regularised incomplete gamma and beta functions, by continued fractions.

Whichever tail is smaller is computed, so both keep their relative accuracy. They raise ValueError
outside the domain, and `NoConvergence` where a huge shape would take too many terms.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import mpmath
from mpmath import mp, mpf
from mpmath.libmp import NoConvergence

_MOST_TERMS = 3_000
_GUARD_BITS = 24


class Tail(NamedTuple):
    """Of `gamma`, whose arguments are a and x, or of `beta`, whose arguments are a, b and x."""

    family: str
    is_upper: bool = False
    by_shape: int = 0  # how often it is differentiated by a


def _fraction(first: mpf, terms: Iterator[tuple[mpf, mpf]]) -> mpf:
    """first + a₁ / (b₁ + a₂ / (b₂ + ...)), by Lentz's method."""
    value, c, d = first, first, mpf(0)
    for numerator, denominator in islice(terms, _MOST_TERMS):
        c, d = denominator + numerator / c, 1 / (denominator + numerator * d)
        value *= c * d
        if mpmath.mag(c * d - 1) < _GUARD_BITS // 2 - mp.prec:
            return value
    raise NoConvergence


def _gamma(a: mpf, x: mpf) -> tuple[mpf, bool]:
    """One tail, and whether it is the upper."""
    with mp.extraprec(max(mpmath.mag(a), mpmath.mag(x), 0) + 12):
        factor = mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a))
    if x > a + mp.prec / 8:
        gap = x - a
        return factor / _fraction(gap + 1, ((k * (a - k), gap + 2 * k + 1) for k in count(1))), True
    if x < a and (a - x) ** 2 > mpmath.ldexp(
        a, mp.prec
    ):  # the series is geometric, to the last bit
        return factor / (a - x), False
    if mpmath.mag(a) > mp.prec + 20:  # it would take too long, and hypsum would stop at once
        raise NoConvergence
    return factor / a * mp.hypsum(1, 1, ("Z", "R"), [1, a + 1], x, maxterms=4 * _MOST_TERMS), False


def _beta(a: mpf, b: mpf, x: mpf) -> tuple[mpf, bool]:
    if is_upper := x > (a + 1) / (a + b + 2):
        a, b, x = b, a, mpmath.fsub(1, x, exact=True)

    def terms() -> Iterator[tuple[mpf, mpf]]:
        for k in count():
            yield -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)), mpf(1)
            yield (k + 1) * (b - k - 1) * x / ((a + 2 * k + 1) * (a + 2 * k + 2)), mpf(1)

    log_beta = mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)
    factor = mpmath.exp(a * mpmath.log(x) + b * mpmath.log1p(-x) - log_beta) / a
    return factor / _fraction(mpf(1), terms()), is_upper


def _smaller_tail(family: str, args: Sequence[mpf]) -> tuple[mpf, bool]:
    x = args[-1]
    if x == 0 or (family == "beta" and x == 1):
        return mpf(0), x == 1
    one_tail: Callable[..., tuple[mpf, bool]] = _gamma if family == "gamma" else _beta
    extra = 0
    while True:
        with mp.extraprec(extra + _GUARD_BITS):
            tail, is_upper = one_tail(*args)
            if tail <= 0.5:
                return tail, is_upper
            lost = -mpmath.mag(1 - tail) if tail < 1 else mp.prec
            if lost <= extra + _GUARD_BITS // 2:
                return 1 - tail, not is_upper
        extra = max(lost, 2 * extra)


def evaluate(tail: Tail, args: Sequence[mpf]) -> tuple[mpf, int | None]:
    """At the working precision, and the exponent of a bound on any error beyond that."""
    if min(args[:-1]) <= 0 or args[-1] < 0 or (tail.family == "beta" and args[-1] > 1):
        raise ValueError("outside the domain")
    if not tail.by_shape:
        small, is_upper = _smaller_tail(tail.family, args)
        return small if is_upper == tail.is_upper else 1 - small, None
    # Central differences, over a step in which even log(x / a) × a changes by next to nothing.
    (a, *rest), bits = args, mp.prec
    halvings = bits // 2 + 16 - min(mpmath.mag(a), 0)
    weights = ({1: 0.5, -1: -0.5}, {1: 1, 0: -2, -1: 1})[tail.by_shape - 1]
    # Beside a = 0 the small tail is nearly linear, so its second difference is smaller by a.
    cancelled = (tail.by_shape - 1) * -min(mpmath.mag(a), 0)
    with mp.workprec(bits + tail.by_shape * (bits // 2 + 16) + cancelled):
        shifted = (mpmath.fadd(a, mpmath.ldexp(k, -halvings), exact=True) for k in weights)
        tails = [_smaller_tail(tail.family, [shape, *rest]) for shape in shifted]
        is_upper = tails[0][1]
        values = [small if own == is_upper else 1 - small for small, own in tails]
        total = mpmath.ldexp(mpmath.fdot(weights.values(), values), halvings * tail.by_shape)
        error = (
            mpmath.mag(values[0]) - mp.prec + halvings * tail.by_shape + 4 if values[0] else None
        )
    return total if is_upper == tail.is_upper else -total, error
