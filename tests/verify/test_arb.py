"""The Arb evaluation on its own, against what calculus gives."""

import math

import numpy as np
import pytest

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import parse_spec

OpAtPoint = pytest.importorskip("gradharness.verify.arb", exc_type=ImportError).OpAtPoint


def site(op, params=None, **inputs):
    spec = Catalogue().get(op) if isinstance(op, str) else op
    return OpAtPoint(spec, {name: np.array(x, float) for name, x in inputs.items()}, params or {})


def test_cancellation_is_overcome():
    assert site("sinc", x=1e-300).slope(0) == pytest.approx([-(math.pi**2) / 3e300], 1e-15, 0)


def test_the_hessian_of_a_norm_is_the_projection_over_the_length():
    expected = np.array([[16, -12], [-12, 9]]) / 125
    assert site("norm", v=[3, 4]).hessian()[0] == pytest.approx(expected, rel=1e-15)


def test_the_stated_gradient_is_not_consulted():
    spec = parse_spec('name = "f"\nargs = ["x"]\nvalue = "x**3"\n[gradient]\nx = "0"')
    assert site(spec, x=2).slope(0) == [12]


def test_a_kink_has_no_slope_but_a_limit_from_each_side():
    kink = site("abs", x=0)
    assert np.isnan(kink.slope(0)).all()
    assert [kink.beside([side]).slope(0) for side in (-1, 1)] == [-1, 1]


def test_a_partial_derivative_can_exist_where_the_other_does_not():
    assert np.array_equal(site("pow", x=-2, y=2).gradient(), [[-4, np.nan]], equal_nan=True)


def test_an_infinite_input_gives_the_limit():
    assert site("logaddexp", x=-math.inf, y=1).gradient().tolist() == [[0, 1]]


def test_decimal_literals_are_exact():
    spec = parse_spec('name = "f"\nargs = ["x"]\nvalue = "x - 0.1"')
    assert site(spec, x=0.1).value() == pytest.approx([2.0**-55 / 5], 1e-15, 0)
