"""The special functions against Arb."""

import math
import random

import mpmath
import pytest
from mpmath import mpf

from gradharness.exact.expr import primitives
from gradharness.exact.expr.special import FUNCTIONS

flint = pytest.importorskip("flint")
arb = flint.arb


def ball(x):
    mantissa, exponent = x.man_exp
    return arb((int(-mantissa if x < 0 else mantissa), int(exponent)))


def polygamma(order):
    def function(x):
        if x > 0:
            return (-1) ** (order + 1) * math.factorial(order) * arb(order + 1).zeta(x)
        cot = flint.arb_series([x, 1], prec=order + 1).cot_pi()[order] * math.factorial(order)
        return (-1) ** order * function(1 - x) - arb.pi() * cot

    return function


def lgamma(x):
    return x.lgamma() if x > 0 else (arb.pi() / abs(x.sin_pi())).log() - (1 - x).lgamma()


def scaled_bessel(order):
    return lambda x: abs(x).bessel_i(order, scaled=True) * (-1 if order and x < 0 else 1)


def trisect(x):
    return (flint.acb(x).acos() / 3).cos().real


REFERENCE = {
    "trisect": trisect,
    "erf": lambda x: x.erf(),
    "erfc": lambda x: x.erfc(),
    "erfcx": lambda x: x.erfc() * (x * x).exp(),
    "erfinv": lambda x: x.erfinv(),
    "ndtri": lambda x: -arb(2).sqrt() * (2 * x).erfcinv(),
    "lgamma": lgamma,
    "digamma": lambda x: x.digamma(),
    "trigamma": polygamma(1),
    "tetragamma": polygamma(2),
    "pentagamma": polygamma(3),
    "hexagamma": polygamma(4),
    "i0": lambda x: x.bessel_i(0),
    "i1": lambda x: x.bessel_i(1),
    "i0e": scaled_bessel(0),
    "i1e": scaled_bessel(1),
}


def assert_accurate(name, x, bits):
    with mpmath.workprec(bits):
        got = FUNCTIONS[name](x)
    assert isinstance(got, mpf)
    for working in (2 * bits + 400, 4000, 16000):
        with flint.ctx.workprec(working):
            error = abs(ball(got) / REFERENCE[name](ball(x)) - 1)
            if error < arb(2) ** (2 - bits):
                return
    pytest.fail(f"{name}({mpmath.nstr(x, 20)}) at {bits} bits is off by {error}")


def arguments(name, seed):
    """Numbers of 300 bits, which is more than the working precision."""
    draw = random.Random(seed)
    with mpmath.workprec(300):
        sizes = [mpf(10) ** k for k in (-700, -300, -30, -8, 3, 9, 30, 300)]
        sizes += [mpf(draw.uniform(0, top)) for top in (1, 1, 3, 3, 12, 12, 12, 90, 90, 90)]
        sizes = [size * (1 + mpmath.pi / 1000) for size in sizes]
        if name in ("erfinv", "ndtri"):
            inside = [size / (1 + size) for size in sizes if size < 1e40]
            return inside + ([-x for x in inside] if name == "erfinv" else [0.5 + mpf(2) ** -200])
        if name == "trisect":
            return sizes + [-x for x in sizes if x < 1]
        return sizes + [-x for x in sizes if not ("gamma" in name and mpmath.isint(x))]


@pytest.mark.parametrize("bits", [64, 113, 500])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_relative_error_is_within_the_working_precision(name, bits):
    for x in arguments(name, seed=bits):
        assert_accurate(name, x, bits)


@pytest.mark.parametrize(
    ("name", "near"),
    [
        ("lgamma", 1.01),
        ("lgamma", 2.01),
        ("lgamma", -2.457),
        ("digamma", 1.4616),
        ("digamma", -0.504),
        ("tetragamma", -0.4957),
    ],
)
def test_digits_survive_next_to_a_zero(name, near):
    with mpmath.workprec(260):
        x = mpmath.findroot(FUNCTIONS[name], (near, near + 1e-4)) + mpf(2) ** -200
    assert_accurate(name, x, 64)


@pytest.mark.parametrize(
    ("name", "x"),
    [("erfinv", 1), ("erfinv", -1), ("ndtri", 0), ("ndtri", 1), ("lgamma", -1), ("digamma", 0)],
)
def test_a_pole_raises_zero_division(name, x):
    with pytest.raises(ZeroDivisionError):
        FUNCTIONS[name](mpf(x))


@pytest.mark.parametrize(("name", "x"), [("erfinv", 1.5), ("ndtri", -1e-300), ("ndtri", 1e300)])
def test_outside_the_domain_raises_value_error(name, x):
    with pytest.raises(ValueError, match="domain"):
        FUNCTIONS[name](mpf(x))


@pytest.mark.parametrize(
    ("name", "x"),
    [("erf", 0), ("erfinv", 0), ("ndtri", 0.5), ("lgamma", 1), ("lgamma", 2), ("i1", 0)],
)
def test_exact_zeros_are_exact(name, x):
    assert FUNCTIONS[name](mpf(x)) == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_stated_limits_are_approached(name):
    for sign, limit in zip((-1, 1), primitives.FUNCTIONS[name].limits, strict=True):
        if not math.isnan(limit):
            far = FUNCTIONS[name](sign * mpf(10) ** 700)
            assert (
                far * mpmath.sign(limit) > 1000 if math.isinf(limit) else abs(far - limit) < 1e-99
            )


@pytest.mark.parametrize("name", ["erfc", "erfcx", "digamma", "i0", "i1e"])
@pytest.mark.parametrize("bits", [64, 140, 300])
def test_both_series_hold_where_one_takes_over_from_the_other(name, bits):
    for step in range(60):
        x = math.sqrt(0.7 * bits + step) if "erf" in name else bits / 3 + 15 + step / 5
        assert_accurate(name, mpf(x), bits)
