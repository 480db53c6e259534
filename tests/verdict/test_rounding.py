"""Noise, close calls and tolerances: what rounding excuses, and what it does not."""

from math import acos, exp, nan

import numpy as np
import pytest

from gradharness.judge.rule import Tolerance

V, EPS = ["v[n]"], 2.0**-23
SRGB = "1.055 * x**(1 / 2.4) - 0.055 if x > 0.0031308 else 12.92 * x"
SHARES = "(exp(v) / sum(exp(v)))"


def below(x):
    return float(np.nextafter(np.float32(x), np.float32(-np.inf)))


@pytest.mark.parametrize("factor", [0, -1])
def test_a_saturated_softmax_loses_its_jacobian_as_a_sigmoid_does(verdict, factor):
    slope = factor * exp(-20)
    assert verdict("softmax", (0, -20), slope * np.array([1, -1, -1, 1])) == "lost"
    assert verdict("sigmoid", -20, slope) == "lost"


def test_a_hundred_ulp_do_not_pass_among_many_entries(verdict):
    assert verdict("logsumexp", (0,) * 17, [(1 + 100 * EPS) / 17] * 17) == "imprecise"


def test_a_stated_scale_excuses_noise_and_earns_no_pass(formula, verdict):
    spec = formula(SHARES, V, '[scale]\nv = "1000"')
    assert verdict(spec, (0, -20), [1e-4] * 4) == "lost"


def test_a_cancelled_gradient_may_be_noise(formula, verdict):
    entropy = formula(f"-sum({SHARES} * log({SHARES}))", V)
    assert verdict(entropy, (0, 0, 0), [3e-8] * 3) == "lost"
    assert verdict(entropy, (0, 0, 0), [1e-4] * 3) == "wrong"
    cross_entropy = formula("log(sum(exp(v))) - v[0]", V)
    assert verdict(cross_entropy, (30, 0, 0), (0, exp(-30), exp(-30))) == "lost"


@pytest.mark.parametrize(
    ("value", "at", "got", "outcome"),
    [
        ("1000 * tanh(x)", 10, 1000 * EPS, "lost"),
        ("1000 * tanh(x)", 10, 0.1, "wrong"),
        ("tanh(100 * x)", 0.1, 100 * EPS, "lost"),
        ("1 / (1 + exp(50 - x))", 70, 0, "lost"),
        ("x - tanh(x)", 1e-4, EPS, "lost"),
        ("atan(x)", 1e20, 0, "lost"),
        ("1e-9 * tanh(x)", 0.5, 0, "wrong"),
        ("log(x + 1e-8)", 1, 1.01, "wrong"),
        ("sin(pi * x) / (pi * x)", 1e-4, 0, "wrong"),
    ],
)
def test_a_number_and_a_vector_get_the_same_outcome(formula, verdict, value, at, got, outcome):
    assert verdict(formula(value), at, got) == outcome
    assert verdict(formula(f"sum({value})", ["x[n]"]), (at,) * 3, (got,) * 3) == outcome


def test_a_gradient_that_is_small_because_its_vector_is_long_is_no_noise(formula, verdict):
    assert verdict("normalize", (3e20, 4e20), [0] * 4, eps=0) == "wrong"
    rms_norm = formula("v / sqrt(mean(v * v) + 1e-6)", V)
    assert verdict(rms_norm, (300, 400), [0] * 4, dtype="float16") == "wrong"


def test_a_hessian_whose_error_cannot_be_measured_is_not_merely_imprecise(verdict):
    at = (1, 2, 3, 1, 2, below(3))
    assert verdict("angle_between", at, [1e30] * 36, "second") in ("wrong", "unspecified")


@pytest.mark.parametrize(
    ("value", "at", "got", "outcome"),
    [
        (SRGB, 0.0031308, 12.92, "convention"),
        (SRGB, 0.003131, 12.92, "wrong"),
        ("min(max(x + 3, 0), 6) / 6", below(3), 0, "convention"),
        ("min(max(x + 3, 0), 6) / 6", below(3), 1 / 12, "convention"),
        ("min(max(x + 3, 0), 6) / 6", below(3), 1, "wrong"),
        ("min(max(x + 3, 0), 6) / 6", 2.99999, 0, "wrong"),
        ("1 if x >= 3 else x / 6 + 0.5", below(3), 0, "convention"),
        ("max(x + 1000, 1000.5)", 0.50001, 0, "convention"),
        ("max(x, 0)", 1e-40, 0, "wrong"),
        ("max(x - 3, 0) - max(3 - x, 0)", 3, 0, "wrong"),
        ("acos(min(x, 1))", 1 + EPS, nan, "nonfinite"),
    ],
)
def test_either_side_of_a_kink_counts_within_rounding(formula, verdict, value, at, got, outcome):
    assert verdict(formula(value), at, got) == outcome


def test_an_exact_number_leaves_no_doubt_about_an_exact_jump(verdict):
    assert verdict("floor", below(1), 1, "value") == "wrong"


def test_a_rounded_divisor_does(formula, verdict):
    assert verdict(formula("floor(x / 0.3)"), 3, 9, "value") == "convention"
    assert verdict(formula("floor(x / 0.25)"), 3, 11, "value") == "wrong"


def test_a_clamp_may_stand_at_its_rounded_bound(formula, verdict):
    bound = float(np.float32(1 - 1e-6))
    assert verdict(formula("acos(min(x, 1 - 1e-6))"), 2, acos(bound), "value") == "convention"


@pytest.mark.parametrize("threshold", [0.1, 0.5])
def test_at_a_jump_the_derivative_follows_the_value(formula, verdict, threshold):
    spec, x = formula(f"2 * x + 1 if x > {threshold} else x"), threshold
    allowed = ("pass", "convention")
    assert verdict(spec, x, 1, value=x) in allowed
    assert verdict(spec, x, 2, value=2 * x + 1) in allowed
    assert verdict(spec, x, 2, value=x) == "wrong"
    assert verdict(spec, x, 1, value=2 * x + 1) == "wrong"
    assert verdict(spec, x, 1.5, value=x) == "wrong"


def test_a_small_jump_binds_the_derivative_too(verdict):
    x, y = 2.0**-25, float(np.float32(2.0**-25 / 3))  # x / y is just below 3, and rounds to it
    assert verdict("fmod", (x, y), (1, -2), value=x - 2 * y) == "pass"
    assert verdict("fmod", (x, y), (1, -3), value=x - 2 * y) == "wrong"


def test_a_kink_does_not_bind_it(verdict):
    value = acos(np.float32(1 - 1e-7))
    assert verdict("acos_clamped", below(1), 0, value=value, eps=1e-7) == "pass"


def test_a_bounded_hessian_is_measured_even_where_it_turns_within_a_ulp(verdict):
    assert verdict("logsumexp", (1e9,) * 3, np.eye(3) - 1, "second") == "wrong"


def test_a_tolerance_leaves_the_invariants_in_force(verdict):
    # At this size 2 ULP decide which entry leads, so only the invariant sees a sum of 2.
    assert verdict("logsumexp", (1e8, 1e8), (1, 1), tolerance=Tolerance(rtol=1e-3)) == "wrong"
    assert verdict("logsumexp", (1, 1), (0.502, 0.502), tolerance=Tolerance(rtol=0.01)) == "pass"


def test_a_tolerance_widens_an_admissible_set(verdict):
    assert verdict("abs", 0, 1.005) == "wrong"
    assert verdict("abs", 0, 1.005, tolerance=Tolerance(rtol=0.01)) == "convention"
    assert verdict("abs", 0, 1.005, tolerance=Tolerance(atol=0.01)) == "convention"
