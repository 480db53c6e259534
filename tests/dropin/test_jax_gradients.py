"""Gradients at the edges, and by the arguments that the safe ops take as parameters."""

import math

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import gradharness.dropin.jax.numpy as jnp  # noqa: E402
from gradharness.dropin.jax import lax, nn  # noqa: E402
from gradharness.dropin.jax.scipy import special  # noqa: E402
from gradharness.dropin.jax.scipy.spatial.transform import Rotation  # noqa: E402
from tests.dropin.jax_calls import run  # noqa: E402

inf, nan = math.inf, math.nan
KEPT = np.array([True, True, False])
ONES = np.ones((1, 2, 1, 1), "f")

# The function, the point, and the gradient of the sum of its results.
CASES = {
    "sqrt at 0": (jnp.sqrt, [0, 4], [0, 0.25]),
    "arccos at 1": (jnp.arccos, [1, 0], [0, -1]),
    "log where it is not chosen": (lambda x: jnp.where(x > 0, jnp.log(x), 0), [0, -1], [0, 0]),
    "entr at 0": (special.entr, [0, 1], [0, -1]),
    "a root by power at 0": (lambda x: jnp.power(x, 0.5), [0], [0]),
    "logaddexp of two masks": (lambda x: jnp.logaddexp(x[0], x[1]), [-inf, -inf], [0, 0]),
    "the modulus at 0": (
        lambda x: jnp.abs(lax.complex(x[0], x[1])),
        [[0, 3], [0, 4]],
        [[0, 0.6], [0, 0.8]],
    ),
    "the complex root at 0": (lambda x: jnp.sqrt(x + 0j).real, [0, 4], [0, 0.25]),
    "the norm of a zero matrix": (jnp.linalg.norm, [[0, 0], [0, 0]], [[0, 0], [0, 0]]),
    "a norm whose squares overflow": (jnp.linalg.norm, [3e30, 4e30], [0.6, 0.8]),
    "a tie over two axes": (jnp.max, [[1, 0], [1, 1]], [[1 / 3, 0], [1 / 3, 1 / 3]]),
    "max with a dropped NaN": (lambda x: jnp.max(x, where=KEPT, initial=0), [1, 2, nan], [0, 1, 0]),
    "max by its initial": (lambda x: jnp.max(x[1:], initial=x[0]), [3, 1, 2], [1, 0, 0]),
    "prod with a dropped inf": (
        lambda x: jnp.prod(x, where=KEPT, initial=2),
        [0, 3, inf],
        [6, 0, 0],
    ),
    "std of equal entries": (jnp.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "std of equal kept entries": (lambda x: jnp.std(x, where=KEPT), [0.1, 0.1, nan], [0, 0, 0]),
    "var with a dropped inf": (lambda x: jnp.var(x, ddof=1, where=KEPT), [1, 3, inf], [-2, 2, 0]),
    "standardize with a dropped NaN": (
        lambda x: nn.standardize(x, epsilon=3.0, where=KEPT)[1],
        [-1, 1, nan],
        [-3 / 16, 3 / 16, 0],
    ),
    "softmax with a dropped NaN": (
        lambda x: nn.softmax(x, where=KEPT)[0],
        [0, 0, nan],
        [0.25, -0.25, 0],
    ),
    "log_softmax with all dropped": (lambda x: nn.log_softmax(x, where=False), [1, 2], [0, 0]),
    "logsumexp of masks": (nn.logsumexp, [-inf, -inf], [0, 0]),
    "logsumexp by a weight of 0": (
        lambda b: nn.logsumexp(np.log([1.0, 3.0]), b=b),
        [2, 0],
        [0.5, 1.5],
    ),
    "a long running logsumexp of masks": (
        lambda x: lax.cumlogsumexp(x)[-1],
        [-inf] * 15 + [0, 0],
        [0] * 15 + [0.5, 0.5],
    ),
    "cumprod at a zero": (jnp.cumprod, [2, 0, 3], [1, 8, 0]),
    "clip by x at its bounds": (lambda x: jnp.clip(x, 0, 1), [0, 0.5, 1], [0.5, 1, 0.5]),
    "clip by its bounds": (
        lambda b: jnp.clip(np.float32([-1, 0, 0.5, 2]), b[0], b[1]),
        [0, 1],
        [1.5, 1],
    ),
    "leaky_relu by its slope": (lambda s: nn.leaky_relu(np.float32([-2, 0, 3]), s), 0.1, -2),
    "leaky_relu at 0": (lambda x: nn.leaky_relu(x, np.array(0.25)), [-1, 0, 1], [0.25, 1, 1]),
    "elu by alpha": (lambda a: nn.elu(np.float32([-math.log(2), 99]), a), 2, -0.5),
    "det of a singular matrix": (jnp.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "a matrix beside an infinite one": (
        lambda a: jnp.linalg.det(jnp.stack([a, jnp.full((2, 2), inf)]))[0],
        [[1, 2], [3, 4]],
        [[4, -3], [-2, 1]],
    ),
    "attention with every score at -inf": (
        lambda v: nn.dot_product_attention(ONES, ONES, v * ONES, np.float32([-inf, -inf])),
        1,
        0,
    ),
    "a rotation from the identity and back": (
        lambda v: Rotation.from_rotvec(v).inv().as_rotvec(),
        [0, 0, 0],
        [-1, -1, -1],
    ),
    "the angle of the identity": (lambda q: Rotation(q).magnitude(), [0, 0, 0, 1], [0, 0, 0, 0]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_under_jit_and_vmap(name):
    function, point, wanted = CASES[name]
    gradient = jax.vmap(jax.grad(lambda x: function(x).sum()))
    np.testing.assert_allclose(run(gradient, np.float32([point]))[0], wanted, rtol=1e-5, atol=0)


def test_the_masked_variance_has_its_hessian_at_equal_entries():
    hessian = run(jax.hessian(lambda x: jnp.var(x, where=KEPT)), np.float32([1, 1, nan]))
    np.testing.assert_array_equal(hessian, [[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 0]])
