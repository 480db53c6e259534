"""Users' functions that return a tuple, on each backend."""

import pytest

import gradharness
from gradharness.vocabulary import MODES

pytestmark = pytest.mark.parametrize("backend", ["torch", "jax", "warp"])
POLAR = ("[r * cos(t), r * sin(t)]", "r", "t")
SMALL = {"dtype": "float32", "examples": 0}


def test_polar_coordinates_conform(spec, written, backend):
    polar = written(backend, "def f(r: float, t: float): return r * xp.cos(t), r * xp.sin(t)")
    cells = gradharness.assert_conforms(polar, spec(*POLAR)).cells
    levels = {cell.dtype: cell.level for cell in cells}
    assert levels == {"float32": "strict", "float64": None if backend == "warp" else "strict"}


@pytest.mark.slow
def test_the_order_matters_in_every_mode(spec, written, backend, assert_reproduces):
    swapped = written(backend, "def f(r: Any, t: Any): return r * xp.cos(t), r * xp.sin(t)")
    options = {"mode": MODES, "where": "0.5 < r < 2 and abs(t) < 2", **SMALL}
    gradharness.assert_conforms(swapped, spec(*POLAR), **options)
    cells = gradharness.check(swapped, spec("[r * cos(t), r * cos(t)]", "r", "t"), **options).cells
    faults = {cell.mode: cell.findings[0] for cell in cells if cell.level == "failing"}
    assert set(faults) == set(MODES) - {"masked"}
    assert all(
        " member 1" in fault.entry or " result 1" in fault.entry for fault in faults.values()
    )
    assert_reproduces(faults["value"])
    assert_reproduces(faults["reverse"])


def test_a_small_member_is_not_measured_against_a_large_one(spec, written, backend):
    off = written(backend, "def f(x: float): return x * 1073741824.0, x * 3.0")
    cells = gradharness.check(
        off, spec("[x * 2**30, 2 * x]", "x"), where="1 < x < 2", **SMALL
    ).cells
    assert [cell.level for cell in cells] == ["failing", "failing"]


def test_members_may_differ_in_shape(spec, written, backend):
    total = "xp.dot(v, v)" if backend == "warp" else "(v * v).sum()"
    both = written(backend, f"def f(v: Any): return v + v, {total}")
    gradharness.assert_conforms(both, spec("[2 * v, dot(v, v)]", "v[3]"), **SMALL)
    (cell,) = gradharness.check(
        both, spec("[dot(v, v), 2 * v]", "v[3]"), mode="value", **SMALL
    ).cells
    assert "member 0 of the tuple: wrong shape" in cell.findings[0].message


@pytest.mark.parametrize(
    ("returned", "value", "message"),
    [
        ("x, x + x", "[x, 2 * x, x]", "a tuple, of shape (2,), not shape (3,)"),
        ("x, x + x", "x", "a tuple, of shape (2,), not shape ()"),
        ("x + x", "[x, [x, x]]", "not a tuple of shapes"),
    ],
)
def test_a_wrong_count_names_both_shapes(spec, written, backend, returned, value, message):
    function = written(backend, f"def f(x: float): return {returned}")
    (cell,) = gradharness.check(function, spec(value, "x"), mode="value", **SMALL).cells
    assert message in cell.findings[0].message


def test_one_members_infinite_slope_does_not_poison_another(spec, written, backend):
    if backend == "warp":
        pytest.skip("Warp runs the adjoints of all members, for its users too")
    both = written(backend, "def f(x): return xp.sqrt(x), 2 * x")
    (cell,) = gradharness.check(both, spec("[sqrt(x), 2 * x]", "x"), mode="reverse", **SMALL).cells
    assert cell.level == "correct"


def test_a_constant_member_has_gradient_zero(spec, written, backend):
    one = "1.0" if backend == "warp" else "xp.ones_like(x)"
    both = written(backend, f"def f(x: float): return x + x, {one}")
    gradharness.assert_conforms(both, spec("[2 * x, 1]", "x"), **SMALL)
    with pytest.raises(AssertionError, match=r"got 0, expected 1 \(gradient of result 1"):
        gradharness.assert_conforms(both, spec("[2 * x, x]", "x"), mode="reverse", **SMALL)
