"""What the judge makes of hand-made answers at vectors and rotations."""

import math

import numpy as np
import pytest

from gradharness.exact.spec.catalogue import resolve_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.judge.comparison import Answers
from gradharness.judge.grader import Grader
from gradharness.vocabulary import ORDER, Outcome

INF, NAN, PI = math.inf, math.nan, math.pi
FLOAT32 = FORMATS["float32"]


def judge(op, at, got, mode="reverse", value=None, gradient=None, fmt=FLOAT32, **params):
    spec = resolve_spec(op)
    program = one_program(spec, params, len(at) // len(spec.args))

    def shaped(numbers, order):
        return None if numbers is None else fmt.round(numbers).reshape(1, *program.shape(order))

    answers = Answers(shaped(got, ORDER[mode]), shaped(value, 0), shaped(gradient, 1))
    verdicts = Grader(program, fmt, persistent=False).judge(fmt.round([at]), mode, answers)
    return Outcome(verdicts.outcomes[0]).word


@pytest.mark.parametrize(
    ("op", "at", "canonical", "admissible", "inadmissible"),
    [
        ("norm_l1", [0, -2], [0, -1], [1, -1], [0, -0.5]),
        ("norm_inf", [0, 0], [0, 0], [0.5, -0.5], [1, 1]),
        ("norm_inf", [2, -2, 1], [0.5, -0.5, 0], [0, -1, 0], [0.5, 0.5, 0]),
        ("amax", [2, 2, 1], [0.5, 0.5, 0], [1, 0, 0], [0.5, 0.25, 0.25]),
        ("distance", [1, 2, 1, 2], [0] * 4, [0.6, 0.8, -0.6, -0.8], [1, 0, 1, 0]),
        ("std", [3, 3], [0, 0], [0.5, -0.5], [0.5, 0.5]),
        ("angle_between", [1, 0, 2, 0], [0] * 4, [0, 1, 0, -0.5], [0, 1, 0, 0.5]),
        ("angle_between", [1, 0, -2, 0], [0] * 4, [0, 1, 0, 0.5], [1, 0, 0.5, 0]),
    ],
)
def test_a_kink_admits_its_subdifferential_jointly(op, at, canonical, admissible, inadmissible):
    outcomes = [judge(op, at, got) for got in (canonical, admissible, inadmissible)]
    assert outcomes == ["pass", "convention", "wrong"]
    assert judge(op, at, [NAN] * len(at)) == "nonfinite"


def test_the_angle_to_a_zero_vector_may_be_any_number():
    outcomes = [judge("angle_between", [0, 0, 1, 0], [x], "value") for x in (0, PI / 2, NAN)]
    assert outcomes == ["pass", "convention", "hazard"]


def test_a_masked_entry_takes_no_share():
    assert judge("logsumexp", [1, 1, -INF], [0.5, 0.5, 0]) == "pass"
    assert judge("logsumexp", [1, 1, -INF], [0.5, 0.5, NAN]) == "nonfinite"
    assert judge("logsumexp", [-INF, -INF], [NAN, NAN]) == "hazard"


def test_either_sign_of_a_quaternion_passes_but_not_a_mixture():
    jacobian = np.eye(4, 3) / 2
    assert judge("rotvec_to_quat", [0, 0, 0], [0, 0, 0, -1], "value") == "pass"
    assert judge("rotvec_to_quat", [0, 0, 0], -jacobian, value=[0, 0, 0, -1]) == "pass"
    assert judge("rotvec_to_quat", [0, 0, 0], jacobian, value=[0, 0, 0, -1]) == "wrong"
    conjugate = [-math.sin(0.5), 0, 0, math.cos(0.5)]
    assert judge("rotvec_to_quat", [1, 0, 0], conjugate, "value") == "wrong"


def test_the_slope_off_the_sphere_is_free_and_that_along_it_is_not():
    at, value, along = [0, 0, 0, 1], [0, 0, 0], 2 * np.eye(3, 4)
    assert judge("quat_to_rotvec", at, along + np.array([0, 0, 0, 7]), value=value) == "pass"
    assert judge("quat_to_rotvec", at, along + np.array([0, 7, 0, 0]), value=value) == "wrong"


def test_a_hessian_on_the_sphere_allows_for_its_curvature():
    # Adding |q|² - 1 to each result changes nothing on the sphere.
    at, value = [0, 0, 0, 1], [0, 0, 0]
    plain, hessian = 2 * np.eye(3, 4), np.tile(2 * np.eye(4), (3, 1, 1))
    bent = plain + np.array([0, 0, 0, 2])
    assert judge("quat_to_rotvec", at, hessian, "second", value, bent) == "pass"
    assert judge("quat_to_rotvec", at, hessian, "second", value, plain) == "wrong"


def test_a_half_turn_may_take_either_side():
    # The angle falls as w grows, whichever way the vector points.
    def side(sign):
        return np.array([[0, 0, 0, -2], [0, sign * PI, 0, 0], [0, 0, sign * PI, 0]])

    at = [1, 0, 0, 0]
    assert judge("quat_to_rotvec", at, [-PI, 0, 0], "value") == "pass"
    assert judge("quat_to_rotvec", at, side(1), value=[PI, 0, 0]) == "pass"
    assert judge("quat_to_rotvec", at, side(-1), value=[-PI, 0, 0]) == "convention"
    assert judge("quat_to_rotvec", at, -side(1), value=[-PI, 0, 0]) == "wrong"


def test_only_within_rounding_of_a_guard_may_either_side_be_taken():
    inside = np.eye(2)
    assert judge("normalize", [1, 1e-20], inside, eps=1) == "convention"
    assert judge("normalize", [1, 0.01], inside, eps=1) == "wrong"
    assert judge("normalize", [1, 1e-20], 2 * inside, eps=1) == "wrong"


def test_a_tie_of_entries_is_no_close_call():
    assert judge("amax", [1, 1 + FLOAT32.eps], [1, 0]) == "wrong"


def test_a_hessian_that_cancels_to_zero_may_keep_its_rounding_errors():
    assert judge("std", [1, 0], [[3e-8, -3e-8], [-3e-8, 3e-8]], "second") == "lost"
    assert judge("std", [1, 0], [[0.5, -0.5], [-0.5, 0.5]], "second") == "wrong"


def test_within_2_ulp_of_a_cone_a_hessian_has_no_bound_but_must_be_finite():
    beside, away = [1, 2, 3, 1, 2, 3 + 2**-22], [1, 2, 3, 1, 2, 3.01]
    assert judge("angle_between", beside, np.full(36, 1e9), "second") == "unspecified"
    assert judge("angle_between", beside, np.full(36, NAN), "second") == "nonfinite"
    assert judge("angle_between", away, np.full(36, 1e9), "second") == "wrong"


def test_a_hessian_that_overflows_is_not_zero_however_fast_it_turns():
    # It is a multiple of w wᵀ, with w = (b - c, c - a, a - b).
    at, fmt = [64 * 5e-324, 0, 0], FORMATS["float64"]
    assert judge("std", at, np.zeros(9), "second", fmt=fmt) == "wrong"


def test_a_value_that_cancels_is_a_fault_unless_rounding_reaches_the_tip_of_its_cone():
    assert judge("std", [2**23 + 1, 2**23, 2**23], [0], "value") == "unspecified"
    assert judge("std", [2**23 + 32, 2**23, 2**23], [0], "value") == "wrong"


def test_an_error_may_be_small_beside_an_entry_that_overflows_float64():
    # The slope by b is (0, 1e322), and 2 ULP turn it by an eighth of that.
    at, fmt = [0, -1, 16 * 5e-324, 0], FORMATS["float64"]
    assert judge("angle_between", at, [-1, 0, 1e307, INF], fmt=fmt) == "imprecise"
    assert judge("angle_between", at, [-1, 0, 0, 1e307], fmt=fmt) == "wrong"
    assert judge("angle_between", at, [1, 0, 0, INF], fmt=fmt) == "wrong"


@pytest.mark.parametrize("angle", np.linspace(0, 2 * PI, 8, endpoint=False))
def test_where_a_ulp_spans_many_turns_every_angle_is_in_the_envelope(angle):
    c, s = math.cos(angle), math.sin(angle)
    matrix = [[1, 0, 0], [0, c, -s], [0, s, c]]
    assert judge("rotvec_to_matrix", [1e20, 1, 0], matrix, "value") in ("pass", "imprecise")


def test_but_no_other_axis_is():
    assert judge("rotvec_to_matrix", [1e20, 1, 0], np.diag([-1, 1, -1]), "value") == "wrong"


def test_beside_a_constant_vector_a_nan_is_a_fault_only_if_eps_forbids_the_pole():
    at, nans = [2**24 + 2, 2**24, 2**24], [NAN] * 9
    assert judge("layer_norm", at, nans, eps=0) == "unspecified"
    assert judge("layer_norm", at, nans, eps=1e-5) == "nonfinite"
