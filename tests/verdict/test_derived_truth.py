"""What the oracle makes of a textbook formula, with no declared edge."""

from math import e, exp, inf, log, nan

import pytest

V, AB, XY = ["v[n]"], ["a[n]", "b[n]"], ["x", "y"]
COSINE = "dot(a, b) / (norm(a) * norm(b))"
SHARES = "(exp(v) / sum(exp(v)))"
ROOTS = "max(x, 0)**0.25 * max(y, 0)**0.75"

CONES = [
    # The subgradients of |a - b| are (u, -u) for |u| <= 1.
    ("exp(-sqrt(sum((a - b)**2)))", AB, (1, 2, 1, 2), {
        (nan,) * 4: "nonfinite", (0,) * 4: "pass", (0.6, -0.8, -0.6, 0.8): "convention",
        (0.8, 0.8, -0.8, -0.8): "wrong", (0.5, 0, 0.5, 0): "wrong",
    }),
    ("norm(v)", V, (0,) * 12, {(inf,) * 12: "nonfinite", (1, *(0,) * 11): "convention"}),
    ("norm(v) + 5 * v[0]", V, (0, 0), {(4, 0): "pass", (5, 0): "convention", (0, 0): "wrong"}),
    ("sqrt(x**2 + 100 * y**2)", XY, (0, 0), {(0.1, 9.9): "convention", (0.8, 8): "wrong"}),
    ("sum(abs(v[::2])) - sum(abs(v[1::2]))", V, (0,) * 10, {
        (1, 1, -1, 1, 1, -1, -1, -1, 1, 1): "convention", (1.1, *(0,) * 9): "wrong",
    }),
    # The cosine is irrational on the way, so no precision shows that it is exactly 1.
    (f"acos(min({COSINE}, 1))", AB, (1, 2, 3) * 2, {(nan,) * 6: "nonfinite", (0,) * 6: "pass"}),
    ("v / norm(v)", V, (0, 0), {(nan,) * 4: "hazard", (0,) * 4: "pass"}),
]  # fmt: skip

CLAMPS = [
    (ROOTS, XY, (0, 0.5), {(inf, 0): "hazard", (0, 0): "pass"}),
    (ROOTS, XY, (-1, 0.5), {(0, 0): "pass", (nan, 0): "nonfinite", (1, 0): "wrong"}),
    ("sqrt(max(x, 0))", "x", -3, {0: "pass", nan: "nonfinite"}),
    ("sqrt(max(max(x, 0), 0))", "x", -3, {0: "pass", nan: "nonfinite"}),
    ("acos(min(max(x, -1), 1))", "x", 1.5, {0: "pass", nan: "nonfinite"}),
    ("acos(min(max(x, -1), 1))", "x", 1, {0: "pass", -inf: "hazard"}),
    ("sum(sqrt(v))", V, (0, 4), {(0, 0.25): "pass", (inf, 0.25): "hazard", (0, 1): "wrong"}),
    ("sum(log(v))", V, (0, 2), {(inf, 0.5): "convention", (nan, 0.5): "hazard"}),
]

TOWERS = [
    (value, "x", at, {slope: "pass", nan: "nonfinite", slope + 1: "wrong"})
    for value, at, slope in [
        ("exp(-exp(-x))", -1e6, 0),
        ("exp(-exp(-x))", -3e38, 0),
        ("exp(-exp(exp(x)))", 1e6, 0),
        ("1 / (1 + exp(exp(x)))", 1e6, 0),
        ("tanh(exp(x))", 1e6, 0),
        ("erf(exp(x))", 1e6, 0),
        ("x + 2**(-exp(x))", 1e6, 1),
        ("x * (1 - exp(-exp(x)))", 1e30, 1),
    ]
]

P = e / (1 + e)
MASKS = [
    ("log(sum(exp(v)))", V, (-inf, -inf, 2), {(0, 0, 1): "pass", (nan, nan, 1): "nonfinite"}),
    ("log(exp(x) + exp(y))", XY, (-inf, 2), {(0, 1): "pass", (0.5, 0.5): "wrong"}),
    (f"-sum({SHARES} * log({SHARES}))", V, (0, 1, -inf), {
        (P * (1 - P), -P * (1 - P), 0): "pass", (nan,) * 3: "nonfinite",
    }),
    ("log(sum(exp(v / 0.5)))", V, (-inf, -inf), {(nan, nan): "hazard", (0, 0): "pass"}),
    ("log(sum(exp(v))) - v[0]", V, (-inf, 1, 1), {
        (-1, 0.5, 0.5): "pass", (0, 0, 0): "convention", (nan,) * 3: "nonfinite",
    }),
]  # fmt: skip


@pytest.mark.parametrize(("value", "args", "at", "answers"), [*CONES, *CLAMPS, *TOWERS, *MASKS])
def test_a_gradient_is_judged_by_what_the_formula_implies(
    formula, verdict, value, args, at, answers
):
    spec = formula(value, args)
    assert {got: verdict(spec, at, got) for got in answers} == answers


@pytest.mark.parametrize(
    ("value", "args", "at", "answers"),
    [
        ("exp(exp(x))", "x", 1e6, {inf: "pass", nan: "nonfinite"}),
        ("log(1 + exp(exp(x))) / exp(x)", "x", 1e6, {1: "pass", inf: "nonfinite"}),
        ("1 / v", V, (0, 2), {(inf, 0.5): "pass", (inf, 1): "wrong"}),
        ("v - log(sum(exp(v)))", V, (-inf, 0, 0), {
            (-inf, -log(2), -log(2)): "pass", (-inf, -1, -1): "wrong",
        }),
    ],
)  # fmt: skip
def test_so_is_a_value(formula, verdict, value, args, at, answers):
    spec = formula(value, args)
    assert {got: verdict(spec, at, got, "value") for got in answers} == answers


def test_doubt_about_the_slope_of_a_finite_value_does_not_acquit_a_nan(formula, verdict):
    # The chain rule gives 0 / 0 here and all around.
    spec = formula("sqrt(x**2 - x * x)")
    outcomes = [verdict(spec, 3, got) for got in (nan, inf, 0)]
    assert outcomes == ["hazard", "hazard", "unspecified"]


def test_doubt_about_the_value_too_makes_no_claim(formula, verdict):
    assert verdict(formula("sin(exp(x))"), 1e30, nan) == "unspecified"


def test_towers_that_cancel_are_never_given_a_wrong_number(formula, verdict):
    spec = formula("exp(2 * exp(x)) / exp(exp(x))**2")
    assert verdict(spec, 1e6, 1, "value") in ("pass", "unspecified")
    assert verdict(spec, 3, 1 + exp(-1), "value") == "wrong"


def test_a_unit_vector_that_rounds_beyond_the_domain_is_no_excuse_for_nan(formula, verdict):
    spec = formula("acos(dot(a, b))", AB, 'unit = ["a", "b"]')
    assert verdict(spec, (0.6, 0.8, 0.6, 0.8), nan, "value") == "hazard"
