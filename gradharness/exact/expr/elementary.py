"""Elementary functions that mpmath lacks, or gets wrong, on its raw numbers."""

from typing import Any

from mpmath import libmp
from mpmath.libmp import fone, fzero, mpf_add, mpf_sub

Raw = Any  # mpmath's (sign, mantissa, exponent, bit count); no mantissa means 0 or an infinity


def magnitude(x: Raw) -> int:
    """|x| < 2**magnitude, for x neither zero nor infinite."""
    return x[2] + x[3]


def log(x: Raw, precision: int) -> Raw:
    # mpmath 1.3 mistakes a long number just above 1/4 for one just above 1.
    shortened = x if magnitude(x) in (0, 1) else libmp.mpf_pos(x, precision + 10, "n")
    return libmp.mpf_log(shortened, precision)


def log1p(x: Raw, precision: int) -> Raw:
    if magnitude(x) < -precision:
        return x
    return log(mpf_add(fone, x, 2 * precision + 10), precision)


def expm1(x: Raw, precision: int) -> Raw:
    if magnitude(x) < -precision:
        return x
    return mpf_sub(libmp.mpf_exp(x, precision + 10 - min(magnitude(x), 0)), fone, precision)


def cbrt(x: Raw, precision: int) -> Raw:
    root = libmp.mpf_cbrt(libmp.mpf_abs(x), precision) if x[1] else fzero
    return libmp.mpf_neg(root) if x[0] else root


def acosh(x: Raw, precision: int) -> Raw:
    if libmp.mpf_lt(x, fone):
        raise ValueError("outside the domain")
    excess = mpf_sub(x, fone, precision)
    root = libmp.mpf_sqrt(libmp.mpf_mul(excess, mpf_add(x, fone, precision)), precision)
    return log1p(mpf_add(excess, root, precision), precision)
