"""Which birth is blamed."""

import math

import jax
import jax.numpy as jnp
import pytest
import torch
import warp as wp

import gradharness

INF, NAN = math.inf, math.nan


def test_a_finite_step_has_no_diagnosis(written):
    function, array = written("np.sqrt(x).sum()")
    assert gradharness.diagnose(function, array([1.0, 4.0])) is None


def test_masks_and_dropped_nans_before_the_fault_are_innocent(written):
    function, array = written(
        "masked = np.where(x > 0, x, -np.inf)",
        "labels = np.log(array([-1.0, 1.0, 2.0]))",
        "total = np.exp(masked).sum() + (labels[1:] * x[1:]).sum()",
        "total + np.acos(x).sum()",
    )
    diagnosis = gradharness.diagnose(function, array([-0.5, 0.5, 1.0]))
    culprit = diagnosis.culprit
    assert (culprit.op, culprit.line, culprit.inputs) == ("acos", 8, {"x": "1.0"})
    assert diagnosis.element == [2]


def test_an_infinity_is_blamed_before_the_nan_that_it_makes(written):
    function, array = written("e = np.exp(x)", "(e / e.sum())[0]")
    culprit = gradharness.diagnose(function, array([1.0, 100.0])).culprit
    assert (culprit.op, culprit.line) == ("exp", 5)
    assert culprit.edge.startswith("it overflows float32")


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_a_bad_input_is_called_so(written, bad):
    function, array = written("np.sqrt((x * x).sum())")
    diagnosis = gradharness.diagnose(function, array([1.0, bad]))
    assert (diagnosis.culprit.op, diagnosis.element, diagnosis.mend) == ("input", [1], None)
    assert "already non-finite" in diagnosis.culprit.edge


def test_a_mask_in_the_input_is_no_bad_input(written):
    function, array = written("p = np.exp(x)", "(p * x).sum()")
    culprit = gradharness.diagnose(function, array([0.0, -INF])).culprit
    assert (culprit.op, culprit.line) == ("mul", 6)


def test_the_reproducer_shows_the_fault(written, capsys):
    function, array = written("np.acos(x).sum()")
    exec(gradharness.diagnose(function, array([0.5] * 999 + [1.0])).reproducer, {})
    assert "-inf" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_each_dtype(dtype):
    diagnosis = gradharness.diagnose(lambda x: x.sqrt().sum(), torch.tensor([1, 0], dtype=dtype))
    assert (diagnosis.culprit.op, f"torch.{diagnosis.dtype}") == ("sqrt", str(dtype))
    assert "safe.sqrt(x)" in diagnosis.mend


def test_data_is_not_differentiated_where_there_are_weights():
    layer, data = torch.nn.Linear(2, 1), torch.zeros(2)
    assert gradharness.diagnose(lambda x: layer(x.sqrt()).sum(), data) is None
    assert layer.weight.grad is None
    assert (
        gradharness.diagnose(lambda p, x: p["w"] * jnp.sqrt(x), {"w": 1.0}, jnp.zeros(())) is None
    )


def test_the_mask_of_a_dropout_is_replayed():
    def loss(x):
        return torch.nn.functional.dropout(x.T, 0.01).log().sum()

    torch.manual_seed(0)
    dropped = (torch.nn.functional.dropout(torch.ones(30, 20).T, 0.01) == 0).nonzero().tolist()
    torch.manual_seed(0)
    assert gradharness.diagnose(loss, torch.ones(30, 20).requires_grad_()).element in dropped


def test_a_line_inside_torchs_vmap():
    def length(row):
        return (row * row).sum().sqrt()

    culprit = gradharness.diagnose(lambda x: torch.vmap(length)(x).sum(), torch.eye(3, 2)).culprit
    assert (culprit.op, culprit.line) == ("sqrt", length.__code__.co_firstlineno + 1)


def test_a_line_inside_a_custom_vjp_with_a_random_key():
    def backward(x, cotangent):
        return (cotangent / x,)

    shift = jax.custom_vjp(lambda x: x + 1)
    shift.defvjp(lambda x: (x + 1, x), backward)

    @jax.jit
    def train(x, key):
        return jax.grad(lambda x: shift(x) * jax.random.uniform(jax.random.fold_in(key, 1)))(x)

    train(1.0, jax.random.key(0))  # so that it is compiled before the watch begins
    with pytest.raises(gradharness.NonFiniteGradient) as caught, gradharness.watch():
        for x in (2.0, 1.0, 0.0):
            train(x, jax.random.key(0))
    diagnosis = caught.value.diagnosis
    assert (diagnosis.culprit.line, diagnosis.step) == (backward.__code__.co_firstlineno + 1, 2)
    assert not jnp.isfinite(train(0.0, jax.random.key(0)))  # and it is watched no longer


def test_a_statistic_that_is_read_after_its_step_is_no_loss():
    w = torch.tensor([-1.0, 1.0], requires_grad=True)
    with gradharness.watch():
        features = w * 2
        statistic = features.log().mean()
        features.sum().backward()
        assert math.isnan(statistic.item())


@wp.kernel
def scale(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = 2.0 * x[wp.tid()]


@wp.kernel
def add_roots(y: wp.array[float], loss: wp.array[float]):
    wp.atomic_add(loss, 0, wp.sqrt(y[wp.tid()]))


def launches(x):
    y, loss = wp.zeros_like(x), wp.zeros(1, requires_grad=True, device="cpu")
    wp.launch(scale, len(x), [x], [y], device="cpu")
    wp.launch(add_roots, len(x), [y, loss], device="cpu")
    return loss


@pytest.mark.slow
@pytest.mark.parametrize("bad", [0.0, -1.0])
def test_warp_names_the_launch_and_the_line(bad):
    def array(*numbers):
        return wp.array(numbers, float, device="cpu", requires_grad=True)

    assert gradharness.diagnose(launches, array(1.0, 2.0)) is None
    culprit = gradharness.diagnose(launches, array(1.0, bad)).culprit
    assert (culprit.op, culprit.line) == ("sqrt", add_roots.func.__code__.co_firstlineno + 2)
    assert "launch 1 " in culprit.edge


@pytest.mark.parametrize("call", [(3,), (lambda: 1.5,), (lambda x: x.long(), torch.ones(1))])
def test_a_wrong_call_is_refused(call):
    with pytest.raises(gradharness.UsageError):
        gradharness.diagnose(*call)
