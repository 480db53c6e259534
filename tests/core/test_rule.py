"""Each row of the verdict table, at values that calculus gives."""

import math
from math import inf, nan

import pytest

from gradharness.judge.rule import Tolerance
from gradharness.vocabulary import level_of

EPS = 2.0**-23


@pytest.mark.parametrize(
    ("op", "at", "got", "outcome"),
    [
        # d/dx x**2 = 2x, and 2 ULP of x move it by 2 ULP.
        ("square", 0.75, 1.5 + 4 * EPS, "pass"),
        ("square", 0.75, 1.5 + 6 * EPS, "pass"),
        ("square", 0.75, 1.5 + 7 * EPS, "imprecise"),
        ("square", 768, 1536 + 5 * 1024 * EPS, "imprecise"),
        ("square", 0.75, 1.5 * (1 + 3.4e-4), "imprecise"),
        ("square", 0.75, 1.5 * (1 + 3.5e-4), "wrong"),
        ("square", 0.75, nan, "nonfinite"),
        ("square", 0.75, inf, "nonfinite"),
        ("log_cosh", 9e-7, 0, "lost"),
        ("log_cosh", 1e-6, 0, "wrong"),
        ("log_cosh", 2e-7, -2e-7, "lost"),
        ("log_cosh", 3e-7, -3e-7, "wrong"),
        ("square", 3e38, inf, "pass"),
        ("square", 3e38, -inf, "wrong"),
        ("square", 3e38, 3.4028234e38, "wrong"),
        ("square", 3e38, nan, "nonfinite"),
        ("abs", 0, 0, "pass"),
        ("abs", 0, -1, "convention"),
        ("abs", 0, 1.01, "wrong"),
        ("abs", 0, nan, "nonfinite"),
        ("abs", 1e-45, 0, "wrong"),
        ("abs", 1e-45, -1, "wrong"),
        ("maximum", (2, 2), (0.5, 0.5), "pass"),
        ("maximum", (2, 2), (0.25, 0.75), "convention"),
        ("maximum", (2, 2), (1, 1), "wrong"),
        ("maximum", (2, 2), (0, 0), "wrong"),
        ("norm", (0, 0, 0), (0, 0, 0), "pass"),
        ("norm", (0, 0, 0), (0.6, 0.8, 0), "convention"),
        ("norm", (0, 0, 0), (1, 1, 1), "wrong"),
        ("norm", (1e20, 1, 1), (1, 0, 0), "pass"),
        ("norm", (3e20, 4e20, 0), (0, 0, 0), "wrong"),
        ("sqrt", 0, 0, "pass"),
        ("sqrt", 0, 1e6, "convention"),
        ("sqrt", 0, inf, "hazard"),
        ("sqrt", 0, nan, "nonfinite"),
        ("sqrt", -1, nan, "pass"),
        ("sqrt", -1, 0, "convention"),
        ("atan2", (0, 0), (0, 0), "pass"),
        ("atan2", (0, 0), (1, 0), "convention"),
        ("atan2", (0, 0), (nan, nan), "hazard"),
        ("log", 0, inf, "pass"),
        ("log", 0, -inf, "pass"),
        ("log", 0, nan, "hazard"),
        ("log", 0, 0, "wrong"),
        ("pow", (-2, 2), (-4, 0), "pass"),
        ("pow", (-2, 2), (-4, nan), "hazard"),
        ("pow", (-2, 2), (0, 0), "wrong"),
        ("fmod", (6, 2), (1, -3), "pass"),
        ("fmod", (6, 2), (1, -2), "convention"),
        ("fmod", (6, 2), (1, -2.5), "wrong"),
        ("sin", inf, 0, "unspecified"),
        ("sin", nan, 0, "unspecified"),
    ],
)
def test_gradient(verdict, op, at, got, outcome):
    assert verdict(op, at, got) == outcome


@pytest.mark.parametrize(
    ("op", "at", "mode", "got", "outcome"),
    [
        ("sqrt", -1, "masked", 0, "pass"),
        ("sqrt", -1, "masked", nan, "hazard"),
        ("sqrt", 4, "masked", 0.25, "wrong"),
        ("sqrt", -0.0, "value", -0.0, "pass"),
        ("sqrt", -0.0, "value", 0.0, "convention"),
        ("acos", -1, "value", 0, "wrong"),
        ("atan2", (-0.0, -1), "value", -math.pi, "pass"),
        ("atan2", (-0.0, -1), "value", math.pi, "wrong"),
        ("abs", 0, "second", 7, "pass"),
        ("abs", 0, "second", nan, "hazard"),
        ("sinc", 0, "second", -(math.pi**2) / 3, "pass"),
        ("sinc", 0, "second", 0, "wrong"),
    ],
)
def test_other_modes(verdict, op, at, mode, got, outcome):
    assert verdict(op, at, got, mode) == outcome


def test_the_envelope_stops_half_a_ulp_short_of_an_edge(verdict):
    def slope(ulps_below_one):
        return -1 / math.sqrt(ulps_below_one * EPS)

    assert verdict("acos", 1 - EPS / 2, slope(0.51)) == "imprecise"
    assert verdict("acos", 1 - EPS / 2, slope(0.4)) == "wrong"
    assert verdict("acos", 1 - EPS / 2, -inf) == "nonfinite"


def test_the_envelope_of_a_periodic_op_holds_the_whole_swing_when_a_ulp_spans_a_period(verdict):
    assert {verdict("sin", 1e20, got) for got in (-0.999, 0.01, 0.999)} == {"imprecise"}
    assert verdict("sin", 1e20, 1.1) == "wrong"


def test_an_invariant_overrules_the_envelope(verdict):
    assert verdict("logaddexp", (1e8, 1e8), (0.9, 0.1)) == "imprecise"
    assert verdict("logaddexp", (1e8, 1e8), (0.9, 0.9)) == "wrong"


def test_flushing_excuses_only_a_backend_that_flushes(verdict):
    assert verdict("abs", 1e-40, 0, flushes=True) == "flushed"
    assert verdict("abs", 1e-37, 0, flushes=True) == "wrong"
    assert verdict("sqrt", 1e-40, inf, flushes=True) == "hazard"
    assert verdict("sqrt", 1e-40, inf) == "nonfinite"


def test_an_edge_that_the_dtype_cannot_hold_may_be_rounded(verdict):
    assert verdict("hardshrink", 0.3, 1, lambd=0.3) == "pass"
    assert verdict("hardshrink", 0.3, 0, lambd=0.3) == "convention"
    assert verdict("hardshrink", 0.3 + EPS / 4, 0, lambd=0.3) == "wrong"
    assert verdict("acos_clamped", 1, math.acos(1 - EPS), "value", eps=1e-7) == "convention"


def test_a_tolerance_accepts_an_approximation_but_never_a_nan(verdict):
    assert verdict("square", 1, 2.01, tolerance=Tolerance(rtol=0.01)) == "pass"
    assert verdict("square", 1, 2.03, tolerance=Tolerance(rtol=0.01)) == "wrong"
    assert verdict("square", 1, nan, tolerance=Tolerance(atol=1e30)) == "nonfinite"


@pytest.mark.parametrize(
    ("outcomes", "level"),
    [
        (["pass", "flushed", "unspecified"], "strict"),
        (["pass", "lost", "convention"], "safe"),
        (["hazard"], "correct"),
        (["pass", "nonfinite"], "failing"),
        (["unspecified"], None),
    ],
)
def test_level(outcomes, level):
    assert level_of(outcomes) == level


def test_the_envelope_holds_a_turning_point_between_its_ends(verdict):
    # trigamma has its least value, about pi**2, halfway between two poles: one ULP from here.
    assert verdict("digamma", -1117549.375, 10.808826) == "imprecise"
    assert verdict("digamma", -1117549.375, 9.5) == "wrong"
    # The curvature y**2 / r**3 along x is 0 at y = 0, which is one ULP away.
    hessian = (0, -16, -16, 16384)
    assert verdict("hypot", (2**-14, 2**-24), hessian, "second", "float16") == "imprecise"
