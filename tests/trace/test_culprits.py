"""The culprit of a finding is the guilty code, under the user's own names."""

import linecache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import warp as wp

import gradharness

VECTOR = np.array([0.3, -1.2, 0.8])


def culprits(function, spec=None, like=(VECTOR,), mode="reverse", **options):
    options = {"dtype": "float32", "examples": 0, "mode": mode} | options
    (cell,) = gradharness.check(function, spec, like=like, **options).cells
    found = [f.culprit for f in cell.findings if f.outcome in ("wrong", "nonfinite", "hazard")]
    assert found
    return found


def line_of(culprit):
    assert Path(culprit.file).samefile(__file__)
    return linecache.getline(__file__, culprit.line).strip()


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, signal, gain):
        ctx.save_for_backward(signal, gain)
        ctx.save_for_forward(signal, gain)
        return signal * gain.tanh()

    @staticmethod
    def backward(ctx, cotangent):  # of Gate
        signal, gain = ctx.saved_tensors
        return cotangent * gain.tanh(), cotangent * signal * (2 - gain.tanh() ** 2)

    @staticmethod
    def jvp(ctx, along_signal, along_gain):  # of Gate
        return 2 * along_signal * ctx.saved_tensors[1].tanh() + along_gain


class Sound(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 3 * x

    @staticmethod
    def backward(ctx, cotangent):
        return 3 * cotangent

    @staticmethod
    def jvp(ctx, tangent):
        return 3 * tangent


def among_the_innocent(x):
    """Beside a kink, a cancellation and a custom function that is right."""
    return Gate.apply(Sound.apply(x), x.relu() + (x + 100 - 100)).sum() + x.abs().sum()


@pytest.mark.parametrize(("mode", "rule"), [("reverse", "backward"), ("forward", "jvp")])
def test_a_custom_rule_of_torch_is_named_by_its_class_and_line(mode, rule):
    found = culprits(among_the_innocent, mode=mode)
    assert {culprit.title for culprit in found} == {f"Gate.{rule}"}
    assert line_of(found[0]).startswith(f"def {rule}(") and line_of(found[0]).endswith("of Gate")
    assert list(found[0].inputs) == ["signal", "gain"]


def halved(residual, cotangent):
    return (cotangent * jnp.cos(residual) / 2,)


def doubled(primals, tangents):
    return jnp.sin(primals[0]), 2 * jnp.cos(primals[0]) * tangents[0]


def by_vjp():
    wave = jax.custom_vjp(jnp.sin)  # so that only the rule is the user's
    wave.defvjp(lambda x: (jnp.sin(x), x), halved)
    return wave


def by_jvp():
    wave = jax.custom_jvp(jnp.sin)
    wave.defjvp(doubled)
    return wave


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit, jax.vmap])
@pytest.mark.parametrize(("build", "rule"), [(by_vjp, "def halved("), (by_jvp, "def doubled(")])
def test_a_custom_rule_of_jax_is_named_by_its_own_line(build, rule, transform):
    wave = transform(build())
    found = culprits(lambda x: (wave(x) + jax.nn.relu(x)).sum(), backend="jax")
    assert all(line_of(culprit).startswith(rule) for culprit in found)


@wp.func
def cube(x: float):
    return x * x * x


@wp.func_grad(cube)
def adj_cube(x: float, adj_ret: float):
    wp.adjoint[x] += 2.0 * x * x * adj_ret


@wp.func
def beside_a_kink(x: float):
    return cube(x) + wp.abs(x - 1.0)


def test_a_custom_gradient_of_warp_is_named_by_its_own_line():
    found = culprits(beside_a_kink, like=(0.5,))
    assert {(culprit.title, line_of(culprit)[:13]) for culprit in found} == {
        ("cube.grad", "def adj_cube(")
    }


@pytest.mark.parametrize(("xp", "backend"), [(torch, "torch"), (jnp, "jax")])
class TestNames:
    def test_an_input_has_the_name_of_its_variable(self, xp, backend):
        def spread(x):
            squares = (x * x).sum()
            return xp.sqrt(squares)

        assert culprits(spread, backend=backend)[0].inputs == {"squares": "0.0"}

    def test_an_input_without_a_name_is_quoted(self, xp, backend):
        found = culprits(lambda x: xp.sqrt((x * x).sum()), backend=backend)
        assert found[0].inputs == {"(x * x).sum()": "0.0"}

    def test_a_bad_argument_is_called_by_its_parameter(self, xp, backend):
        def loss(batch):
            return (batch["pixels"] ** 2).sum()

        culprit = gradharness.diagnose(loss, {"pixels": xp.asarray([1.0, np.nan])}).culprit
        assert (culprit.op, culprit.inputs) == ("input", {"batch['pixels']": "nan"})

    def test_no_op_is_blamed_for_another_formula(self, xp, backend):
        def port(x):
            return xp.tanh(x + 100 - 100).sum()

        found = culprits(port, lambda x: xp.sin(x).sum(), backend=backend)
        assert {(culprit.op, culprit.edge) for culprit in found[:1]} == {("port", "")}


def test_no_line_inside_the_framework_is_named():
    assert {(x.op, x.file) for x in culprits(jnp.linalg.norm)} == {("norm", "")}


@pytest.mark.parametrize(("xp", "backend"), [(torch, "torch"), (jnp, "jax")])
def test_a_python_branch_that_loses_the_slope_is_named(xp, backend):
    def guarded(x):
        if x == 0:
            return 0 * x
        return xp.sin(x)

    (culprit,) = culprits(guarded, like=(0.5,), backend=backend)
    assert (culprit.op, line_of(culprit)) == ("if", "if x == 0:")
