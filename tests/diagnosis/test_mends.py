"""A mend gives the original's limit, or none is offered."""

import math

import jax
import pytest
import torch

import gradharness
from gradharness.exact.arithmetic.plain import Plain
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.mends.forms import all_forms, compiled, safe_ops_of


def gradient(backend, function, x):
    grad = torch.func.grad if backend == "torch" else jax.grad
    return grad(function)(x).reshape(-1).tolist()


@pytest.mark.parametrize(
    ("code", "x", "limit"),
    [
        ("np.sqrt(x * x)", 1e-30, [1]),
        ("np.sqrt(x) ** 2", 0.0, [1]),
        ("np.acos(x) ** 2", 1.0, [-2]),
        ("(2 * np.acos(np.abs(x))) ** 2", 1.0000001, [-8]),
        ("np.where(x == 0, 1, np.sin(x) / x)", 0.0, [0]),
        ("np.log(1 + np.exp(x))", 1000.0, [1]),
        ("np.sqrt((x * x).sum())", [3e-30, 4e-30], [0.6, 0.8]),
        ("(x / (np.sqrt((x * x).sum()) + 1e-8)).sum()", [0.0, 0.0], [1e8, 1e8]),
        ("np.log(np.exp(x) / np.exp(x).sum())[0]", [-200.0, 0.0], [1, -1]),
        ("np.where(x > 0.01, x**0.4, 13 * x)", 0.0, [13]),
        ("np.sqrt(x[0] ** 2) + np.log(1 + np.exp(x[1]))", [1e-30, 200.0], [1, 1]),
    ],
)
@pytest.mark.slow
def test_the_mended_code_has_the_limit(backend, written, code, x, limit):
    function, array = written(code)
    diagnosis = gradharness.diagnose(function, array(x))
    assert diagnosis.edits
    for edit in diagnosis.edits:
        code = code.replace(edit.old, edit.new)
    assert gradient(backend, written(code)[0], array(x)) == pytest.approx(limit, rel=1e-5)


@pytest.mark.parametrize(
    ("code", "x"),
    [
        # A swap would give a finite 0, where the limits are -0.5, 0.5, 1 and (√2, 0).
        ("np.cos(np.sqrt(x))", 0.0),
        ("np.where(x == 0, 1, np.expm1(x) / x)", 0.0),
        ("np.acos(np.cos(x))", 1e-4),
        ("np.sqrt((array([2.0, 3.0]) * x * x).sum())", [1e-30, 0.0]),
        # A clamp would hide a true error.
        ("np.sqrt(x)", -0.5),
        ("np.acos(x)", 1.01),
        ("np.log(x)", 0.0),
    ],
)
def test_a_wrong_mend_is_not_offered(written, code, x):
    function, array = written(code)
    diagnosis = gradharness.diagnose(function, array(x))
    assert diagnosis.culprit.line == 5
    assert diagnosis.mend is None
    assert "mend: none" in str(diagnosis)


def test_a_name_that_is_assigned_again_is_not_quoted(written):
    function, array = written("x = x * x", "np.sqrt(x)")
    found = gradharness.diagnose(function, array(1e-30))
    assert found.edits == []
    assert "take the safe abs of the input of mul at" in found.mend


def test_an_expression_in_a_loop_is_mended_once(written):
    body = "total = 0", "for k in range(6):", "    total = total + np.sqrt(x[k])", "total"
    function, array = written(*body)
    (edit,) = gradharness.diagnose(function, array([0.0] * 6)).edits
    assert (edit.line, edit.old, edit.new) == (7, "np.sqrt(x[k])", "safe.sqrt(x[k])")


@pytest.mark.parametrize(
    ("code", "like", "mend"),
    [
        ("np.cos(np.sqrt(x))", 0.3, None),
        ("np.sqrt(((x - 1) ** 2).sum())", [3.0, 4.0], "safe.norm(x - 1)"),
        ("np.where(x == 0, 0, x)", 1.5, "x"),
    ],
)
def test_a_finding_of_check_has_a_mend_that_conforms(written, code, like, mend):
    function, array = written(code)
    options = {"like": (array(like),), "dtype": "float32", "mode": "reverse", "examples": 0}
    (cell,) = gradharness.check(function, **options).cells
    offered = cell.findings[0].mend
    if mend is None:
        assert offered is None  # the safe root would give 0, where the slope is -0.5
    else:
        assert offered.splitlines()[-1] == mend
        gradharness.assert_conforms(written(mend)[0], **options)


@pytest.mark.parametrize("x", [1.0, math.nextafter(1, 2)])
def test_in_float64_the_clamp_costs_no_digits(x):
    def angle(c):
        return torch.acos(c)

    (edit,) = gradharness.diagnose(angle, torch.tensor(x, dtype=torch.float64)).edits
    assert edit.new == "safe.acos_clamped(c, eps=0)"


@pytest.mark.parametrize("form", all_forms(), ids=lambda form: form.template)
def test_each_form_runs_and_computes_its_mathematics(form):
    shape = () if form.length is None else (form.length or 2,)
    numbers = [0.3, 0.6, 0.2, 0.7, 0.5, 0.1, 0.8, 0.4, 0.9][: form.count * math.prod(shape)]
    args = torch.tensor(numbers, dtype=torch.float64).reshape(form.count, *shape)
    got = compiled(form.template.replace("{axis}", ""), safe_ops_of("torch"))(*args)
    right = [float(Interpreter(Plain(), numbers)(node)) for node in form.on_variables.flat]
    if all(map(math.isfinite, right)):
        assert got.flatten().tolist() == pytest.approx(right, rel=1e-9)
    else:
        assert not got.isfinite().all()
