import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradharness.exact.oracle import table
from gradharness.exact.oracle.convex import least_norm
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.spec.variants import one_program
from gradharness.exact.truth import Claim
from gradharness.floats import FORMATS

F64 = FORMATS["float64"]


def truth(spec, x, order, dtype="float64"):
    oracle = Oracle(one_program(spec, {}), FORMATS[dtype], persistent=False)
    return oracle.truth(np.array([[x]]), order)


@pytest.mark.parametrize(
    ("value", "x", "order", "expected"),
    [
        ("sin(pi * x) / (pi * x)", 1e-300, 1, -(math.pi**2) / 3 * 1e-300),
        ("1 - tanh(x)**2", 100.0, 0, 4 * math.exp(-200)),
        ("log(1 - exp(x))", -1e-300, 0, math.log(1e-300)),
        ("log(1 + exp(x))", 1e308, 0, 1e308),
        ("log(1 + exp(x))", -700.0, 2, math.exp(-700)),
        ("log(x)", 1e300, 1, 1e-300),
        ("log(0.25 + x)", 1e-300, 0, -2 * math.log(2)),
        ("(exp(x) - 1 - x) / x**2", 1e-200, 1, 1 / 6),
        ("sqrt(x + 1) - sqrt(x)", 1e300, 0, 0.5e-150),
        ("cbrt(x)", -8.0, 1, 1 / 12),
        ("acosh(1 + x)", 1e-200, 0, math.sqrt(2e-200)),
        ("x - 0.1", 0.1, 0, float(Fraction(0.1) - Fraction(1, 10))),
        ("exp(-exp(x))", 1e300, 0, 0.0),
    ],
)
def test_precision_follows_what_cancels(formula, value, x, order, expected):
    assert truth(formula(value), x, order).numbers.item() == pytest.approx(
        expected, rel=1e-15, abs=0
    )


def test_a_point_out_of_reach_is_unspecified(formula):
    assert truth(formula("sin(exp(x))"), 1e300, 0).claims.item() == Claim.UNSPECIFIED


def test_the_truth_is_rounded_once(formula):
    # Just above a midpoint, by less than float64 can hold: two roundings would go down to even.
    above_midpoint = truth(formula("x + 2**-24 + 2**-90"), 1.0, 0, "float32").numbers
    assert FORMATS["float32"].round(above_midpoint).item() == 1 + 2**-23
    assert truth(formula("x * (2.5 + 2**-70)"), 5e-324, 0).numbers.item() == 3 * 5e-324


def test_mpmath_keeps_its_precision(formula):
    with mpmath.workprec(77):
        truth(formula("erf(x)"), 0.3, 1)
        assert mpmath.mp.prec == 77


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(*[st.integers(-5, 5)] * 3), min_size=1, max_size=7))
def test_no_corner_lies_nearer_than_the_plane_through_the_least_point(corners):
    corners = np.array(corners, float)
    point = least_norm(corners)
    assert (corners @ point >= point @ point - 1e-9).all()
    assert point @ point <= (corners**2).sum(axis=1).min() + 1e-9


def test_least_norm_of_a_simplex_is_its_centre():
    assert least_norm(np.eye(5)) == pytest.approx([0.2] * 5)


class TestCache:
    POINTS = np.array([[0.5], [3.0]])

    @pytest.fixture(autouse=True)
    def _own_cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path))

    def slopes(self, spec):
        oracle = Oracle(one_program(spec, {}), F64)
        numbers = oracle.truth(self.POINTS, 1).numbers.ravel().tolist()
        oracle.save()
        return numbers

    def test_truth_is_computed_once(self, formula, monkeypatch):
        self.slopes(formula("x**2"))
        monkeypatch.setattr(table, "truth_at", None)
        assert self.slopes(formula("x**2")) == [1, 6]

    def test_an_edited_spec_is_computed_again(self, formula):
        self.slopes(formula("x**2"))
        assert self.slopes(formula("x**3")) == [0.75, 27]

    def test_a_damaged_file_is_computed_again(self, formula, tmp_path):
        self.slopes(formula("x**2"))
        (file,) = tmp_path.rglob("*.npz")
        file.write_bytes(
            file.read_bytes().replace(np.float64(6).tobytes(), np.float64(7).tobytes())
        )
        assert self.slopes(formula("x**2")) == [1, 6]

    def test_a_cache_that_cannot_be_written_only_costs_time(self, formula, tmp_path, monkeypatch):
        (tmp_path / "file").write_text("")
        monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path / "file"))
        assert self.slopes(formula("x**2")) == [1, 6]
