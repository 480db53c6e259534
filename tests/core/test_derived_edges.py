"""A spec of three lines gets the edges that its formula implies."""

from math import inf, nan

import pytest

XY = ("x", "y")


@pytest.mark.parametrize(
    ("value", "args", "at", "answers"),
    [
        ("abs(x - 1)", "x", 1, {0: "pass", -1: "convention", 2: "wrong", nan: "nonfinite"}),
        ("max(x, 2 * x)", "x", 0, {1: "pass", 2: "convention", 0: "wrong"}),
        ("x * abs(x)", "x", 0, {0: "pass", 1: "wrong"}),
        ("x if x > 1 else 0", "x", 1, {0: "pass", 1: "convention", 0.5: "wrong"}),
        ("floor(x) * x", "x", 2, {2: "pass", 1: "convention", 0: "wrong"}),
        ("sin(x) / x", "x", 0, {0: "pass", nan: "nonfinite"}),
        ("expm1(x) / x", "x", 0, {0.5: "pass", 0: "wrong"}),
        ("sqrt(1 - x**2)", "x", 1, {0: "pass", -inf: "hazard", nan: "nonfinite"}),
        ("x * log(x)", "x", 0, {0: "pass", -inf: "hazard"}),
        ("x**1.5", "x", 0, {0: "pass", 1: "wrong"}),
        ("1 / x", "x", 0, {-inf: "pass", nan: "hazard", 0: "wrong"}),
        ("log(x)", "x", -1, {nan: "pass", 0: "convention"}),
        ("min(x, y)", XY, (3, 3), {(0.5, 0.5): "pass", (1, 0): "convention", (1, 1): "wrong"}),
        ("abs(x) + abs(y)", XY, (0, 0), {(0, 0): "pass", (1, -1): "convention", (2, 0): "wrong"}),
        ("abs(x) + y", XY, (0, 5), {(0, 1): "pass", (0, 0): "wrong"}),
        ("sqrt(x) + 2 * y", XY, (0, 1), {(0, 2): "pass", (inf, 2): "hazard", (0, 0): "wrong"}),
        ("max(v)", ["v[n]"], (1, 1, 0), {(0.5, 0.5, 0): "pass", (0, 0, 1): "wrong"}),
        ("norm(v)", ["v[n]"], (0, 0, 0), {(0, 0, 0): "pass", (nan,) * 3: "nonfinite"}),
        ("x * sin(1 / x)", "x", 0, {0: "unspecified"}),
    ],
)
def test_gradient(verdict, formula, value, args, at, answers):
    spec = formula(value, args)
    assert {got: verdict(spec, at, got) for got in answers} == answers


def test_a_removable_point_has_the_limit_of_value_and_hessian(verdict, formula):
    spec = formula("sin(x) / x")
    assert verdict(spec, 0, 1, "value") == "pass"
    assert verdict(spec, 0, -1 / 3, "second") == "pass"
    assert verdict(spec, 0, 0, "second") == "wrong"


def test_a_closed_end_of_the_domain_has_its_one_sided_slope(verdict, formula):
    spec = formula("x**2", more='domain = "x >= 1"')
    assert [verdict(spec, 1, 2), verdict(spec, 1, 0), verdict(spec, 0.5, nan)] == [
        "pass",
        "wrong",
        "pass",
    ]
