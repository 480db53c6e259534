"""What certification does not reach: long vectors, general tangents and third derivatives.

The formulas are the same on every backend, so torch stands for all.
"""

import math
from fractions import Fraction

import pytest

torch = pytest.importorskip("torch")

from torch.autograd.functional import hessian, hvp, jacobian  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from gradharness.safe import torch as safe  # noqa: E402


def doubles(*numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def textbook_angle(v):
    return torch.acos(v[:3] @ v[3:] / (v[:3].norm() * v[3:].norm()))


def third_derivative(function, point):
    """Along three fixed directions, of a fixed mixture of the results."""
    draw = torch.Generator().manual_seed(0)
    point = point.clone().requires_grad_()
    result = function(point)
    for _ in range(3):
        weights = torch.randn(result.shape, generator=draw, dtype=torch.float64)
        (result,) = torch.autograd.grad((result * weights).sum(), point, create_graph=True)
    return result


@pytest.mark.parametrize(
    ("ours", "textbook"),
    [
        (safe.normalize, lambda v: v / v.norm()),
        (lambda v: safe.distance(v[:3], v[3:]), lambda v: (v[:3] - v[3:]).norm()),
        (lambda v: safe.cosine_similarity(v[:3], v[3:]), lambda v: textbook_angle(v).cos()),
        (lambda v: safe.angle_between(v[:3], v[3:]), textbook_angle),
        (safe.logsumexp, lambda v: v.exp().sum().log()),
        (safe.softmax, lambda v: v.exp() / v.exp().sum()),
        (safe.prod, torch.prod),
        (lambda v: safe.std(v, correction=1), torch.std),
    ],
)
def test_third_derivatives_match_the_textbook_formula_at_an_ordinary_point(ours, textbook):
    point = doubles(0.3, -1.2, 2.5, 0.9, 0.4, -0.7)
    assert_close(third_derivative(ours, point), third_derivative(textbook, point))


@pytest.mark.parametrize("entries", [[1.15] * 900 + [0.5] * 180, [0.6] * 300 + [2.0] * 220])
def test_a_long_product_survives_partial_products_out_of_range(entries):
    v = torch.tensor(entries)
    exact = float(math.prod(map(Fraction, v.tolist())))
    assert safe.prod(v).item() == pytest.approx(exact, rel=1e-4)
    assert_close(jacobian(safe.prod, v), exact / v, rtol=1e-4, atol=0)


def test_a_tiny_entry_does_not_drown_the_hessian_of_a_product():
    _, product = hvp(safe.prod, torch.tensor([1e-20, 2, 3]), torch.tensor([1.0, 1, 1]))
    assert_close(product, torch.tensor([5.0, 3, 2]))


def test_a_product_with_two_zeros_keeps_their_mixed_derivative():
    expected = torch.zeros(4, 4)
    expected[0, 2] = expected[2, 0] = -6
    assert_close(hessian(safe.prod, torch.tensor([0.0, 2, 0, -3])), expected)


def test_a_saturated_softmax_keeps_its_slope():
    slope = math.exp(-40) / (1 + math.exp(-40)) ** 2
    expected = slope * torch.tensor([[1.0, -1], [-1, 1]])
    assert_close(jacobian(safe.softmax, torch.tensor([0.0, -40])), expected, rtol=1e-6, atol=0)


def test_a_row_that_is_all_masked_poisons_no_other():
    v = torch.tensor([[0, -math.inf], [-math.inf, -math.inf]], requires_grad=True)
    assert safe.softmax(v).tolist() == [[1, 0], [0, 0]]
    assert torch.autograd.grad(safe.logsumexp(v).sum(), v)[0].tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    "name", ["norm_l1", "norm_inf", "normalize", "logsumexp", "softmax", "prod", "std", "amax"]
)
def test_nan_is_passed_on(name):
    assert getattr(safe, name)(torch.tensor([0, math.nan, 1])).isnan().all()


@pytest.mark.parametrize("name", ["distance", "cosine_similarity", "angle_between"])
def test_nan_is_passed_on_beside_a_zero_vector_too(name):
    v, others = torch.tensor([math.nan, 1]), torch.tensor([[0.0, 0], [1, 2]])
    assert getattr(safe, name)(v, others).isnan().all()
    assert getattr(safe, name)(others, v).isnan().all()


def test_rotation_vectors_come_back_from_quaternions_of_any_length_and_sign():
    v = doubles([0, 0, 0], [1e-200, 0, 0], [0.3, -0.2, 0.1], [0, 3.1, 0.2])
    for factor in (1, -1, 1e-100, 1e300):
        assert_close(safe.quat_to_rotvec(factor * safe.rotvec_to_quat(v)), v, rtol=1e-14, atol=0)
    assert safe.quat_to_rotvec(torch.zeros(4)).isnan().all()
