"""The sweep's own mathematics: what a survey shows, and what an error bound covers."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from gradharness.exact.arithmetic import balls
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.load import load_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.sweep.fast import FastPath
from gradharness.sweep.patterns import Span, pattern_of, value_of
from gradharness.sweep.pieces import Smoothness, survey
from gradharness.sweep.worst import WorstError
from gradharness.vocabulary import Outcome

SINGLE = FORMATS["float32"]


@pytest.fixture
def program_of(tmp_path):
    def make(value, domain="true"):
        path = tmp_path / "op.toml"
        path.write_text(f'name = "op"\nargs = ["x"]\ndomain = "{domain}"\nvalue = "{value}"\n')
        return one_program(load_spec(path), {})

    return make


@pytest.mark.parametrize(
    ("value", "domain"),
    [
        ("0 if abs(x - 1.3) < 1e-9 else x", "x > 0"),
        ("x", "(x - 1.3)**2 > 1e-18"),
        ("x + 1e-30 / (x - 1.3)**2", "x > 0"),
        ("x + 1e-30 * sqrt((x - 1.3)**2)", "x > 0"),
        ("max(x, 1.3 + 1e-9 - 1e9 * abs(x - 1.3))", "x > 0"),
    ],
)
def test_an_edge_between_two_ends_that_look_alike_is_seen(program_of, value, domain):
    program = program_of(value, domain)
    assert survey(program, 1, (1.0, 2.0), 2.0**-23).smoothness is Smoothness.UNCLEAR
    assert survey(program, 1, (1.5, 2.0), 2.0**-23).smoothness is Smoothness.SMOOTH


def test_a_branch_one_input_wide_is_judged_as_that_branch(program_of):
    odd = float(np.float32(1.3))
    program = program_of(f"3 * x if abs(x - {odd!r}) < 1e-8 else x", "x > 0")
    span = Span(pattern_of(SINGLE, 1.25), pattern_of(SINGLE, 1.375))
    judgements = FastPath(program, SINGLE, "reverse", False).judge(
        span, np.ones(span.size, np.float32), WorstError()
    )
    assert value_of(SINGLE, span.start + np.flatnonzero(judgements.outcomes)).tolist() == [odd]


def test_a_zero_that_float64_would_confirm_is_lost_and_costs_no_mpmath():
    # The derivative of sinc at 2^-30 is -3.06e-9, and its textbook formula gives 0 in float64.
    start = pattern_of(SINGLE, 2.0**-30)
    span = Span(start, start + 2**20)
    judge = FastPath(one_program(Catalogue().get("sinc"), {}), SINGLE, "reverse", False)
    judgements = judge.judge(span, np.zeros(span.size, np.float32), WorstError())
    assert (judgements.outcomes == Outcome.LOST).all()
    assert judgements.by_mpmath < 100


@pytest.mark.parametrize("steps", [2, -3, 5, -40])
def test_one_error_among_a_million_small_ones_is_measured(steps):
    # A ULP of noise keeps the screen from taking whole tiles at a stroke.
    span = Span(pattern_of(SINGLE, 1.25), pattern_of(SINGLE, 1.375))
    x = value_of(SINGLE, np.arange(*span))
    noise = np.arange(span.size) % 3 - 1
    noise[777_777] = steps
    got = SINGLE.step(1 / x, noise).astype(np.float32)
    judge = FastPath(one_program(Catalogue().get("log"), {}), SINGLE, "reverse", False)
    worst, half = WorstError(), span.size // 2
    judge.judge(Span(span.start, span.start + half), got[:half], worst)
    outcomes = judge.judge(Span(span.start + half, span.stop), got[half:], worst).outcomes
    assert (worst.ulps, worst.pattern) == (abs(steps), span.start + 777_777)
    assert np.flatnonzero(outcomes).tolist() == [777_777 - half] * (steps == -40)


REFERENCES = {
    "lgamma": lambda x: mpmath.log(abs(mpmath.gamma(x))),
    "digamma": lambda x: mpmath.psi(0, x),
    "trigamma": lambda x: mpmath.psi(1, x),
    "tetragamma": lambda x: mpmath.psi(2, x),
}
NAMES = "sin cos tan sinpi cospi exp expm1 log log1p sqrt sinh cosh tanh asin acos atan asinh"


@pytest.mark.parametrize("name", [*NAMES.split(), "acosh", "atanh", *REFERENCES])
def test_a_ball_holds_the_true_value_and_is_tight(name):
    rng = np.random.default_rng(0)
    x = np.float32(rng.choice([-1, 1], 60) * 2 ** rng.uniform(-12, 6, 60)).astype(np.float64)
    shift = np.float64(1e-3 / 3)
    with np.errstate(all="ignore"):
        mids, radii = balls.call(FUNCTIONS[name], balls.Ball(x), shift)
    known = np.isfinite(mids + radii)
    assert known.sum() > 5
    assert np.median(radii[known] / np.abs(mids[known])) < 1e-12
    function = REFERENCES.get(name) or getattr(mpmath, name)
    with mpmath.workprec(120):
        for point, mid, radius in zip(x[known], mids[known], radii[known], strict=True):
            assert abs(function(mpmath.mpf(point) + float(shift)) - mid) <= radius


def test_cancellation_shows_in_the_radius():
    tiny = balls.Ball(np.array([2.0**-60]))
    difference = balls.add(balls.call(FUNCTIONS["exp"], tiny), balls.constant(Fraction(-1)))
    assert difference.mid == 0
    assert difference.radius >= 2.0**-60
