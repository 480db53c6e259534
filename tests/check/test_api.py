"""`gradharness.check` and `assert_conforms`, and the options that they share with the command."""

import json

import pytest

import gradharness
from gradharness import UsageError

torch = pytest.importorskip("torch")

QUICK = {"dtype": "float32", "mode": "reverse", "device": "cpu", "examples": 0}


def cubic_sine(x):
    """Its slope 1 - x²/2 is off by x⁴/24: at 0.5, by 0.3% and by 0.0026."""
    return x - x**3 / 6


def test_the_defaults_are_value_and_reverse_in_two_dtypes():
    results = gradharness.assert_conforms(lambda x: torch.abs(x), "abs", device="cpu")
    assert [(cell.dtype, cell.mode, cell.level) for cell in results.cells] == [
        ("float32", "value", "strict"),
        ("float32", "reverse", "strict"),
        ("float64", "value", "strict"),
        ("float64", "reverse", "strict"),
    ]


def test_a_failure_names_the_inputs_and_the_safe_op():
    with pytest.raises(AssertionError) as failure:
        gradharness.assert_conforms(torch.sqrt, "sqrt", **QUICK)
    assert "hazard  at x = 0   got inf" in str(failure.value)
    assert "use gradharness.safe.torch.sqrt" in str(failure.value)


def test_check_returns_what_falls_short_and_a_lower_level_accepts_it():
    assert gradharness.check(torch.sqrt, "sqrt", **QUICK).cells[0].level == "correct"
    gradharness.assert_conforms(torch.sqrt, "sqrt", level="correct", **QUICK)


@pytest.mark.parametrize(
    ("tolerance", "level"),
    [
        ({}, "failing"),
        ({"rtol": 0.002}, "failing"),
        ({"rtol": 0.004}, "strict"),
        ({"atol": 0.002}, "failing"),
        ({"atol": 0.003}, "strict"),
    ],
)
def test_a_tolerance_accepts_an_approximation_and_no_more(tolerance, level):
    options = {"backend": "torch", "where": "abs(x) <= 0.5"} | tolerance | QUICK
    assert gradharness.check(cubic_sine, "sin", **options).cells[0].level == level


def test_the_results_record_the_parameters_the_range_and_the_tolerances(tmp_path):
    options = {"params": {"slope": 0.25}, "where": "abs(x) < 9", "rtol": 0.5, "atol": 0.125}
    leaky_relu = torch.nn.functional.leaky_relu
    gradharness.assert_conforms(leaky_relu, "leaky_relu", out=tmp_path, **options, **QUICK)
    recorded = json.loads((tmp_path / "results.json").read_text())["options"]
    assert {name: recorded[name] for name in options} == {
        "params": {"slope": "0.25"},
        "where": "abs(x) < 9",
        "rtol": "0.5",
        "atol": "0.125",
    }


def test_a_baseline_accepts_known_findings_only(tmp_path):
    options = {"baseline": tmp_path / "known.txt"} | QUICK
    gradharness.assert_conforms(lambda x: torch.sqrt(x), "sqrt", update_baseline=True, **options)
    gradharness.assert_conforms(lambda x: torch.sqrt(x), "sqrt", **options)
    with pytest.raises(AssertionError, match="wrong"):
        gradharness.assert_conforms(lambda x: 2 * torch.sqrt(x), "sqrt", **options)


def test_a_mode_that_a_function_lacks_is_not_run_and_cannot_pass_alone():
    class Same(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: gradient)

    options = QUICK | {"where": "x > 0", "dtype": torch.float32}
    both = gradharness.check(Same.apply, "abs", **options | {"mode": ["reverse", "forward"]})
    assert [(cell.level, bool(cell.not_run)) for cell in both.cells] == [
        ("strict", False),
        (None, True),
    ]
    with pytest.raises(UsageError, match="no point was judged"):
        gradharness.assert_conforms(Same.apply, "abs", **options | {"mode": "forward"})


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: torch.abs(x).detach(), "has no gradient"),
        (lambda x: torch.abs(x).half(), "wrong dtype"),
        (lambda x: torch.stack([x, x]), "wrong shape"),
    ],
)
def test_a_result_of_the_wrong_kind_is_an_error_with_its_cause(function, cause):
    with pytest.raises(AssertionError, match=f"error .*{cause}"):
        gradharness.assert_conforms(function, "abs", **QUICK)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("abss", {}, "did you mean 'abs'"),
        ("absent.toml", {}, "absent.toml: cannot read it"),
        (torch.abs, {}, "give one ordinary example"),
        (3, {}, "pass the function first"),
        ("abs", {"dtypes": "float32"}, r"unknown option 'dtypes' \(did you mean 'dtype'"),
        ("abs", {"dtype": "float23"}, "did you mean 'float32'"),
        ("abs", {"backend": "troch"}, "did you mean 'torch'"),
        ("abs", {"params": {"eps": 1}}, "abs has no parameters"),
        ("abs", {"params": ["eps=1"]}, "params must be a dict of numbers"),
        ("abs", {"rtol": "1e-3"}, "rtol must be a number"),
        ("abs", {"where": lambda x: x > 0}, "where must be a string"),
        ("abs", {"where": "y > 0"}, "unknown name 'y'"),
        ("abs", {"rtol": -1}, "at least 0"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(spec, options, message):
    with pytest.raises(UsageError, match=message):
        gradharness.check(torch.abs, spec, **options)


@pytest.mark.parametrize("mix", [lambda g: g[:1], lambda g: g.flip(0)], ids=["first", "reversed"])
def test_a_rule_that_mixes_the_cotangents_of_a_batch_is_wrong(mix):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return (mix(g) if g.ndim else g) * ctx.saved_tensors[0].cos()

    with pytest.raises(AssertionError, match="mixes the cotangents of a batch"):
        gradharness.assert_conforms(Sine, "sin", **QUICK)
