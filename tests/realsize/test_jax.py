"""What a check of whole JAX arrays accepts."""

from dataclasses import dataclass

import pytest

import gradharness
from tests.realsize.checking import QUICK, faults

jax = pytest.importorskip("jax")
jnp = jax.numpy

from benchmarks.pairs.of_jax import randn, with_rule  # noqa: E402

X = randn(20, 30)
AT_ONE_SIZE = {"fixed": ["sizes"]}
doubled_sine = with_rule(jnp.sin, lambda g, x: (2 * g * jnp.cos(x),))


def recurrence(x):
    def step(state, row):
        state = jax.lax.cond(row[0] > 0, jnp.tanh, jnp.sin, state + row)
        return state, state.astype(jnp.float32)

    return jax.lax.scan(jax.checkpoint(step), jnp.zeros(x.shape[1], x.dtype), x)


ACCEPTED = {
    "loops": recurrence,
    "solve": lambda x: jnp.linalg.solve(x @ x.T + 30 * jnp.eye(len(x)), x),
    "fft": lambda x: jnp.fft.fft(x) ** 2,
    "dropout": lambda x: x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape),
    "straight through": lambda x: x + jax.lax.stop_gradient(jnp.round(x) - x),
    "branch": lambda x: jnp.sin(x) if x.sum() > 0 else jnp.cos(x),
    "scatter": lambda x: jnp.zeros((3, 30)).at[jnp.arange(20) % 3].max(jax.nn.softplus(x)),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_sound_code_passes_against_float64(name):
    results = gradharness.assert_conforms(ACCEPTED[name], like=(X,), **QUICK, **AT_ONE_SIZE)
    assert [(cell.truth, bool(cell.level)) for cell in results.cells] == [("float64", True)] * 3
    assert not jax.config.jax_enable_x64


def test_a_rule_inside_a_scan_is_found():
    def function(x):
        return jax.lax.scan(lambda total, row: (total + doubled_sine(row).sum(), None), 0.0, x)[0]

    (finding,) = faults(function, like=(X,), **AT_ONE_SIZE)
    slope = float(jnp.cos(X[tuple(finding.recipe["index"])]))
    assert (float(finding.got), float(finding.expected)) == pytest.approx((-6 * slope, -3 * slope))


def test_a_complex_rule_follows_jaxs_convention():
    z = X + 1j * X[::-1]
    assert not faults(with_rule(jnp.square, lambda g, z: (2 * g * z,)), like=(z,), **AT_ONE_SIZE)
    assert faults(with_rule(jnp.square, lambda g, z: (2 * g * z.conj(),)), like=(z,), **AT_ONE_SIZE)


@dataclass
class Box:
    content: object


def test_a_dataclass_need_not_be_registered():
    (finding,) = faults(lambda box: Box(doubled_sine(box.content)), like=(Box(X),), **AT_ONE_SIZE)
    assert finding.recipe["array"] == "box.content"


def test_a_constant_is_no_pass():
    with pytest.raises(gradharness.UsageError, match="no gradient reaches"):
        gradharness.check(
            lambda x: jax.lax.stop_gradient(x).sum(), like=(X,), mode="reverse", **QUICK
        )


def test_a_closed_over_array_is_named():
    results = gradharness.check(lambda x: x * X[0], like=(X,), **QUICK, fixed="sizes,values")
    assert "of shape (20, 30): held fixed" in results.cells[1].left_out[0]


def test_a_closed_over_module_is_judged_and_left_as_it_was():
    nnx = pytest.importorskip("flax.nnx")
    norm = nnx.BatchNorm(30, rngs=nnx.Rngs(0))
    found = faults(lambda x: doubled_sine(norm(x)), like=(X,), fixed="sizes,values")
    assert {finding.recipe["array"] for finding in found} == {"norm.scale", "norm.bias", "x"}
    assert not norm.mean[...].any()


def test_a_linen_module_needs_no_variables():
    linen = pytest.importorskip("flax.linen")
    model = linen.Sequential([linen.Dense(4), doubled_sine])
    found = faults(model, like=(X,), fixed="sizes,values")
    assert any("kernel" in finding.recipe["array"] for finding in found)


def test_a_port_is_held_against_its_original_in_torch():
    torch = pytest.importorskip("torch")
    assert not faults(jnp.sin, lambda x: torch.sin(x), like=(X,), **AT_ONE_SIZE)
    assert faults(doubled_sine, lambda x: torch.sin(x), like=(X,), **AT_ONE_SIZE)
