"""The mode `scaled`. Expected gradients are from calculus."""

import math

import jax
import numpy as np
import pytest
import torch

import gradharness
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs.cotangents import cotangents
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.judge.scaled import judge_scaled
from gradharness.safe import torch as safe
from gradharness.verify.rerun import Script, rerun
from gradharness.verify.second_opinion import objection
from gradharness.vocabulary import Outcome

TINY, HUGE = 2.0**-64, 2.0**64


def outcome_of(op, x, cotangent, got, dtype="float32"):
    grader = Grader(one_program(Catalogue().get(op), {}), FORMATS[dtype], persistent=False)
    verdicts = judge_scaled(grader, np.array([[x]]), cotangent, Answers(np.array([[[got]]])))
    return Outcome(verdicts.outcomes[0]).word


@pytest.mark.parametrize(
    ("op", "x", "cotangent", "got", "outcome"),
    [
        ("log", 2.0**-140, TINY, 2.0**76, "pass"),
        ("log", 2.0**-140, TINY, math.inf, "nonfinite"),
        ("log", 2.0, TINY, 0.5, "wrong"),  # the cotangent is ignored
        ("log", 2.0, TINY, 0.0, "wrong"),  # being tiny does not make it noise
        ("log", 2.0**100, TINY, 0.0, "pass"),  # the product underflows
        ("log", 2.0**-100, HUGE, math.inf, "pass"),  # the product overflows
        ("log", 2.0**-10, HUGE, math.inf, "nonfinite"),
        ("exp", 100.0, TINY, math.inf, "pass"),  # so does the value
        ("abs", 0.0, HUGE, 0.5 * HUGE, "convention"),
        ("abs", 0.0, TINY, 2 * TINY, "wrong"),
    ],
)
def test_an_answer_is_held_against_the_product(op, x, cotangent, got, outcome):
    assert outcome_of(op, x, cotangent, got) == outcome


@pytest.mark.parametrize(
    ("got", "outcome"), [(2.0**548, "pass"), (math.inf, "nonfinite"), (2.0**549, "wrong")]
)
def test_a_slope_beyond_float64_is_judged_too(got, outcome):
    assert outcome_of("log", 2.0**-1060, 2.0**-512, got, "float64") == outcome


def test_a_finding_shows_the_product_where_the_value_overflows_float64():
    grader = Grader(one_program(Catalogue().get("exp"), {}), FORMATS["float64"], persistent=False)
    answers = Answers(np.array([[[math.nan]]]))
    verdicts = judge_scaled(grader, np.array([[1000.0]]), 2.0**-512, answers)
    assert verdicts.expected.item() == pytest.approx(math.exp(1000 - 512 * math.log(2)))


def test_both_cotangents_are_normal_numbers_of_every_format():
    for fmt in FORMATS.values():
        tiny, huge = cotangents(fmt).values()
        assert fmt.smallest_normal < tiny < 0.01 and 100 < huge < fmt.largest


def slope_first(x):
    class Log(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.log()

        @staticmethod
        def backward(ctx, g):
            return g * (1 / ctx.saved_tensors[0])

    return Log.apply(x)


def cell_of(function, mode, spec="log"):
    options = {"dtype": "float32", "mode": mode, "examples": 0, "where": "x > 0"}
    (cell,) = gradharness.check(function, spec, **options).cells
    return cell


def test_it_tells_a_product_with_the_inverse_from_a_quotient():
    assert cell_of(slope_first, "reverse").level == "strict"
    assert cell_of(torch.log, "scaled").level == "strict"
    (fault,) = (f for f in cell_of(slope_first, "scaled").findings if f.outcome == "nonfinite")
    assert fault.region == "+subnormal"
    assert float(fault.expected) == pytest.approx(TINY / float(fault.inputs["x"]))
    assert objection(Catalogue().get("log"), FORMATS["float32"], "scaled", fault) is None


@pytest.mark.parametrize("function", [torch.reciprocal, jax.numpy.reciprocal])
def test_a_reproducer_has_the_cotangent(function):
    findings = cell_of(function, "scaled", "reciprocal").findings
    finding = next(f for f in findings if f.way.startswith("tiny") and f.outcome == "nonfinite")
    assert repr(TINY) in finding.reproducer
    script = Script(finding.reproducer, [float(finding.got)], "scaled")
    assert list(rerun([script], 120)) == [None]


@pytest.mark.parametrize(
    ("loss", "x", "gradient"),
    [
        (lambda p: p * safe.log(p), 1e-40, lambda p: math.log(p) + 1),
        (lambda p: p * safe.log2(p), 1e-40, lambda p: math.log2(p) + 1 / math.log(2)),
        (lambda p: p * safe.logit(p), 1e-40, lambda p: math.log(p) + 1),
        (lambda p: p * safe.lgamma(p), 1e-40, lambda p: -math.log(p) - 1),
        (lambda x: x * safe.rsqrt(x), 1e-30, lambda x: 0.5 / math.sqrt(x)),
        (lambda x: 1e-30 * safe.reciprocal(x), 1e-25, lambda x: -1e-30 / x**2),
        (lambda x: 1e-30 * safe.divide(3, x), 1e-25, lambda x: -3e-30 / x**2),
        (lambda x: 1e-30 * safe.pow(x, -2), 1e-15, lambda x: -2e-30 / x**3),
        (lambda x: 1e-30 * safe.inv(x.reshape(1, 1)).sum(), 1e-25, lambda x: -1e-30 / x**2),
    ],
)
@pytest.mark.parametrize("count", [1, 4096])
def test_a_safe_slope_that_overflows_alone_gives_a_finite_product(loss, x, gradient, count):
    points = torch.full((count,), x, requires_grad=True)
    is_matrix = "inv" in loss.__code__.co_names
    (loss(points[0]) if is_matrix else loss(points).sum()).backward()
    assert points.grad[0].item() == pytest.approx(gradient(points[0].item()), rel=1e-4)


@pytest.mark.parametrize("count", [1, 4096])
def test_a_product_of_the_other_entries_may_overflow_alone(count):
    v = torch.tensor([1e20, 1e20, 1e-20]).repeat(count, 1).requires_grad_()
    (1e-20 * safe.prod(v)).sum().backward()
    assert v.grad[0].tolist() == pytest.approx([1e-20, 1e-20, 1e20], rel=1e-5, abs=0)


def test_a_finding_on_a_branch_cut_shows_the_finite_product():
    program = one_program(Catalogue().get("complex_log"), {})
    grader, cotangent = Grader(program, FORMATS["float64"], persistent=False), 2.0**-512
    answers = Answers(np.full((1, 2, 2), np.nan))
    verdicts = judge_scaled(grader, np.array([[-(2.0**-1074), 0.0]]), cotangent, answers)
    assert verdicts.expected[0, 0].tolist() == [-(2.0**562), 0]
