"""A record's ops, differentiated one by one, give the gradient that the framework gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from gradharness.recording import recorder_of

X, W = np.random.RandomState(0).uniform(-1, 1, (2, 4, 4))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return 3 * ctx.saved_tensors[0] ** 2 * g


def written_through_a_view(x, w):
    y = x @ w
    y[1:3].mul_(w[0])
    return y.T.reshape(2, 8).cumsum(1)


LAYERS = {
    "linear": lambda x, w: F.linear(x, w, w[0]).tanh(),
    "conv": lambda x, w: F.conv1d(x[None], w[:, :, None], padding=1).sin(),
    "layer_norm": lambda x, w: F.layer_norm(x, (4,), w[0], w[1]),
    "batch_norm": lambda x, w: F.batch_norm(x, None, None, w[0], w[1], training=True),
    "normalize": lambda x, w: F.normalize(x * w),
    "attention": lambda x, w: F.scaled_dot_product_attention(x, w, x * w),
    "cross_entropy": lambda x, w: F.cross_entropy(x @ w, torch.arange(4), label_smoothing=0.1),
    "einsum": lambda x, w: torch.einsum("ij,jk,kl->il", x, w, x),
    "custom": lambda x, w: Cube.apply(x @ w),
    "checkpoint": lambda x, w: checkpoint(lambda y: (y @ w).tanh(), x, use_reentrant=False),
    "view": written_through_a_view,
}


def recorded_gradients(backend, function):
    recorder = recorder_of(backend)
    with recorder.computing("float64"):
        record = recorder.recorded(function, [X, W]).seeded()
        return [record.cotangents.get(value, 0 * X) for value in record.arguments]


@pytest.mark.parametrize("is_penalised", [False, True], ids=["plain", "gradient penalty"])
@pytest.mark.parametrize("name", LAYERS)
def test_of_torch(name, is_penalised):
    def loss(x, w):
        total = LAYERS[name](x, w).cos().sum()
        if not is_penalised:
            return total
        return torch.autograd.grad(total, x, create_graph=True)[0].square().sum()

    leaves = [torch.tensor(x, requires_grad=True) for x in (X, W)]
    expected = torch.autograd.grad(loss(*leaves), leaves)
    np.testing.assert_allclose(recorded_gradients("torch", loss), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: jax.nn.standardize(jax.nn.gelu(x @ w)),
        lambda x, w: jax.lax.scan(lambda h, row: (jnp.tanh(h @ w + row), h), x[0], x)[1],
        lambda x, w: jax.checkpoint(jax.vmap(lambda row: jax.nn.softmax(row @ w)))(x),
        lambda x, w: jax.grad(lambda y: jax.nn.softplus(y @ w).sum())(x),
    ],
    ids=["functions", "scan", "checkpoint", "gradient penalty"],
)
def test_of_jax(layer):
    def loss(x, w):
        return jnp.cos(layer(x, w)).sum()

    with jax.enable_x64(True):
        expected = jax.grad(loss, (0, 1))(X, W)
    np.testing.assert_allclose(recorded_gradients("jax", loss), expected, rtol=1e-9, atol=1e-12)
