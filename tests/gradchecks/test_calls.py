"""`gradcheck`, `gradgradcheck` and `check_grads`, called as their originals are."""

import inspect

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.nn.functional as F
from jax import test_util
from torch.autograd.gradcheck import GradcheckError

import gradharness

pytestmark = pytest.mark.filterwarnings("error:only .* own")


def numbers(*shape):
    drawn = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return drawn.requires_grad_()


def cube(backward):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return backward(*ctx.saved_tensors, g)

    return Cube.apply


def root_of_squares(x):
    return x.square().sum(-1).sqrt()


def test_the_signatures_are_those_of_the_originals():
    pairs = [
        (gradharness.gradcheck, torch.autograd.gradcheck),
        (gradharness.gradgradcheck, torch.autograd.gradgradcheck),
        (gradharness.check_grads, test_util.check_grads),
    ]
    assert all(inspect.signature(x) == inspect.signature(y) for x, y in pairs)


def test_a_right_gradient_gives_true_and_leaves_the_random_state_to_torch():
    function, x, states = cube(lambda x, g: 3 * x * x * g), numbers(2, 3), []
    for check in (torch.autograd.gradcheck, gradharness.gradcheck):
        torch.manual_seed(1)
        assert check(function, x) is True
        states.append(torch.get_rng_state())
    assert torch.equal(*states)


def test_what_torch_raises_is_raised():
    with pytest.raises(GradcheckError, match="Jacobian mismatch"):
        gradharness.gradcheck(cube(lambda x, g: x * g), numbers(3))
    with pytest.raises(ValueError, match="at least one input tensor to require gradient"):
        gradharness.gradcheck(torch.sin, numbers(3).detach())
    with pytest.raises(TypeError):
        gradharness.gradcheck(torch.sin, numbers(3), tolerance=1)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (root_of_squares, "a row of zeros"),
        (cube(lambda x, g: 3 * x * x * g * (len(x) == 4)), "wrong"),
        (cube(lambda x, g: 3.001 * x * x * g), "wrong"),
    ],
    ids=["at an edge", "at another size", "within torch's tolerance"],
)
def test_a_fault_that_torch_passes_raises_its_error_or_gives_false(function, words):
    x = numbers(4, 2)
    assert torch.autograd.gradcheck(function, x)
    with pytest.raises(GradcheckError, match=words):
        gradharness.gradcheck(function, x)
    assert gradharness.gradcheck(function, x, raise_exception=False) is False


def test_a_given_tolerance_is_a_floor_but_excuses_no_nan():
    assert gradharness.gradcheck(cube(lambda x, g: 3.01 * x * x * g), numbers(3), rtol=0.01)
    assert gradharness.gradcheck(cube(lambda x, g: (3 * x * x + 1e-4) * g), numbers(3), atol=0.01)
    assert not gradharness.gradcheck(root_of_squares, numbers(2, 3), atol=1, raise_exception=False)


@pytest.mark.slow
def test_a_large_input_needs_no_jacobian():
    x = numbers(512, 512)
    assert gradharness.gradcheck(torch.tanh, x)
    with pytest.raises(GradcheckError, match="truth: float64"):
        gradharness.gradcheck(cube(lambda x, g: x * g), x)


def test_a_second_derivative_is_judged_at_edges_too():
    assert gradharness.gradgradcheck(torch.tanh, numbers(3), check_fwd_over_rev=True)
    # Its Hessian is 2 everywhere, but the chain rule gives 0 at a zero.
    function = lambda x: x.abs() ** 2  # noqa: E731
    assert torch.autograd.gradgradcheck(function, numbers(3))
    with pytest.raises(GradcheckError, match="second"):
        gradharness.gradgradcheck(function, numbers(3))


def test_a_function_without_a_gradient_must_be_constant_elsewhere_too():
    x = numbers(3)
    assert gradharness.gradcheck(lambda x: (x > 0).double(), x)
    assert not gradharness.gradcheck(lambda x: (x.detach() - 5).relu(), x, raise_exception=False)


def test_a_zero_that_the_forward_pass_divides_by_is_outside_the_domain():
    x, width = numbers(3), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert gradharness.gradcheck(lambda x, width: torch.exp(-((x / width) ** 2)), (x, width))


def test_so_is_one_inside_a_function_with_a_rule_of_its_own():
    class Bell(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, width):
            ctx.save_for_backward(x, width, y := torch.exp(-((x / width) ** 2)))
            return y

        @staticmethod
        def backward(ctx, g):
            x, width, y = ctx.saved_tensors
            return -2 * g * y * x / width**2, (2 * g * y * x**2 / width**3).sum()

    width = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert gradharness.gradcheck(Bell.apply, (numbers(3), width))


@pytest.mark.filterwarnings("error")
def test_a_suite_that_makes_errors_of_warnings_gets_the_same_culprit():
    def angle(u, v):
        return ((u * v).sum() / (u.norm() * v.norm())).acos()

    u, v = (torch.tensor(x, dtype=torch.float64).requires_grad_() for x in ([1, 0], [0.5, 2]))
    with pytest.raises(GradcheckError, match="acos at"):
        gradharness.gradcheck(angle, (u, v))


def test_a_value_that_is_nan_fails_at_an_edge_of_the_data_but_not_of_a_parameter():
    def smoothed(x, width):
        return (x * width).sin() / width

    x, width = numbers(3), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert gradharness.gradcheck(smoothed, (x, width))
    assert not gradharness.gradcheck(lambda x: x.sin() / x, x, raise_exception=False)


def test_a_guarded_division_is_inside_it():
    def sinc(x):
        return torch.where(x == 0, 1.0, x.sin() / x)

    assert not gradharness.gradcheck(sinc, numbers(3), raise_exception=False)


@pytest.mark.parametrize(("rate", "passes"), [(1.0, False), (1e18, True)])
def test_no_gradient_is_owed_where_rounding_decides_the_value(rate, passes):
    class Wave(torch.autograd.Function):
        """x up to 9, and then a sine, whose slope the rule gives as NaN."""

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.where(x.abs() > 9, (rate * x).sin(), x)

        @staticmethod
        def backward(ctx, g):
            return torch.where(ctx.saved_tensors[0].abs() > 9, torch.nan, g)

    assert gradharness.gradcheck(Wave.apply, numbers(1), raise_exception=False) is passes


def test_a_direction_has_no_limit_at_zero_even_if_the_example_lies_on_an_axis():
    axis = torch.tensor([2.0, 0, 0], dtype=torch.float64, requires_grad=True)
    assert gradharness.gradcheck(lambda v: v / v.norm(), axis)


@pytest.mark.slow
def test_a_rule_around_a_search_is_not_held_to_the_slopes_of_its_steps():
    class Root(torch.autograd.Function):
        """Of y + y³ = x."""

        @staticmethod
        def forward(ctx, x):
            low, width = -x.abs() - 1, 2 * x.abs() + 2
            for _ in range(60):
                width = width / 2
                middle = low + width
                low = torch.where(middle + middle**3 < x, middle, low)
            ctx.save_for_backward(low)
            return low

        @staticmethod
        def backward(ctx, g):
            return g / (1 + 3 * ctx.saved_tensors[0] ** 2)

    assert gradharness.gradcheck(Root.apply, numbers(2, 2))


def test_a_rule_that_cannot_be_replayed_is_judged_far_from_the_example_too():
    class Clipped(torch.autograd.Function):
        """The slope of x² is 2x beyond ±5 as well."""

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.from_numpy(x.detach().numpy() ** 2)

        @staticmethod
        def backward(ctx, g):
            return g * 2 * ctx.saved_tensors[0].clamp(min=-5, max=5)

    assert not gradharness.gradcheck(Clipped.apply, numbers(3), raise_exception=False)


@pytest.mark.slow
def test_a_solver_that_runs_out_of_rounds_far_from_the_example_is_not_blamed():
    @jax.custom_jvp
    def root(x):
        """Of y + y³ = x. From y = x, eight of Newton's steps get there only if x is small."""

        def newton(state):
            rounds, y = state
            return rounds + 1, y - (y + y**3 - x) / (1 + 3 * y**2)

        return jax.lax.while_loop(lambda state: state[0] < 8, newton, (0, x))[1]

    root.defjvp(lambda xs, ts: (root(*xs), ts[0] / (1 + 3 * root(*xs) ** 2)))
    gradharness.check_grads(root, (jnp.array([0.5, -1.0, 2.0]),), order=1)


def test_a_position_that_turns_nan_does_not_end_the_process():
    def sample(grid):
        image = torch.arange(16.0, dtype=grid.dtype).reshape(1, 1, 4, 4)
        unit = grid / grid.norm(dim=-1, keepdim=True) / 2
        return F.grid_sample(image, unit, padding_mode="border", align_corners=False)

    assert gradharness.gradcheck(sample, numbers(1, 2, 2, 2))


def test_a_call_that_only_torch_can_judge_warns():
    sparse = torch.eye(2, dtype=torch.float64).to_sparse().requires_grad_()
    with pytest.warns(UserWarning, match="only torch's own gradcheck judged this"):
        assert gradharness.gradcheck(lambda x: x.to_dense(), sparse, masked=True)


@pytest.mark.slow
def test_check_grads_returns_none_or_raises_an_assertion():
    x = jnp.array([[0.5, -1.0], [2.0, 1.5]])
    assert gradharness.check_grads(lambda a, p: a * p["w"], (0.7, {"w": x}), 1, ["rev"]) is None
    test_util.check_grads(jnp.linalg.norm, (x[0],), order=1)
    with pytest.raises(AssertionError, match="nonfinite"):
        gradharness.check_grads(jnp.linalg.norm, (x[0],), order=1)


@pytest.mark.slow
def test_check_grads_honours_its_order_and_a_tolerance_for_each_dtype():
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    sine.defjvp(lambda xs, ts: (sine(*xs), 1.002 * jnp.cos(*xs) * ts[0]))
    x = jnp.array([0.5, -1.0, 2.0])
    with pytest.raises(AssertionError, match="wrong"):
        gradharness.check_grads(sine, (x,), order=1)
    gradharness.check_grads(sine, (x,), order=1, rtol={jnp.float32: 0.01})
    gradharness.check_grads(jnp.tanh, (x,), order=2)

    def flat_at_zero(x):  # its second derivative is 2 there too
        return jnp.where(x == 0, 0.0, x * x)

    gradharness.check_grads(flat_at_zero, (x,), order=1)
    with pytest.raises(AssertionError, match="second"):
        gradharness.check_grads(flat_at_zero, (x,), order=2)
