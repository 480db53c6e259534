"""A traced program has the framework's own value and Jacobian at ordinary points."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import warp as wp

import gradharness
from tests.trace.tracing import exactly, traced

DRAW = np.random.RandomState(1)


def agrees(function, backend, shape, value, jacobian):
    """Also at points where the branches go other ways than at the example."""
    example, *others = np.random.RandomState(0).uniform(-1.5, 1.5, (5, *shape))
    program = traced(function, backend, example)
    for point in (example, *others):
        for order, own in enumerate((value, jacobian)):
            np.testing.assert_allclose(
                exactly(program, order, point), np.ravel(own(point)), rtol=1e-8, atol=1e-10
            )


def branches(x):
    if x.sum() > 0:
        return x.exp() if x[0] > x[1] else x.sin()
    return -x * x


def masked(x):
    y = x.clone()
    y[x < 0] = 0.5 * x[x < 0] ** 2
    return y


def in_place(x):
    y = x * 1
    row = y[0]
    row.add_(x[1] ** 2).mul_(3)
    y[:, 1] += y[:, 0].tanh()
    return y


def gated_by(weights):
    return lambda x: torch.sigmoid(x @ weights) * x


def network():
    layers = [torch.nn.Linear(3, 2), torch.nn.GELU(), torch.nn.LayerNorm(2), torch.nn.Dropout()]
    return torch.nn.Sequential(*layers).double().eval()


KERNEL = torch.tensor(DRAW.normal(size=(1, 1, 2, 2)))
OF_TORCH = {
    "branches": (branches, (2,)),
    "mask": (masked, (3,)),
    "in place": (in_place, (2, 2)),
    "closure": (gated_by(torch.tensor(DRAW.normal(size=(2, 2)))), (2,)),
    "module": (network(), (3,)),
    "detach": (lambda x: x * x.detach().exp(), (2,)),
    "sort": (lambda x: x.sort().values.cumsum(0) * x.topk(2).values.prod(), (3,)),
    "index by argmax": (lambda x: x[1].gather(0, x[0].argmax()[None]), (2, 3)),
    "convolution": (lambda x: F.max_pool2d(F.conv2d(x, KERNEL), 2), (1, 1, 3, 3)),
    "solve": (lambda a: torch.linalg.solve(a, a[0] ** 2) * torch.det(a), (2, 2)),
    "einsum": (lambda a: torch.einsum("ij,kj->ik", a, a).softmax(-1).tril(), (2, 3)),
    "labels": (lambda z: F.cross_entropy(z, torch.tensor([2, 0]), label_smoothing=0.1), (2, 3)),
    "eigenvalues": (lambda a: torch.linalg.eigvalsh(a + a.T), (2, 2)),
}


@pytest.mark.parametrize("name", OF_TORCH)
def test_torch(name):
    function, shape = OF_TORCH[name]
    agrees(
        function,
        "torch",
        shape,
        lambda x: function(torch.tensor(x)).detach().numpy(),
        lambda x: torch.autograd.functional.jacobian(function, torch.tensor(x)).numpy(),
    )


def recurrent(x):
    return jax.lax.scan(lambda h, k: (jnp.tanh(h * k + 1), h), x[0], x, reverse=True)[1]


def python_branch(x):
    return jnp.exp(x) if x[0] > x[1] else x * x


OF_JAX = {
    "scan": (recurrent, (3,)),
    "cond": (lambda x: jax.lax.cond(x[0] > 0, jnp.sin, jnp.exp, x), (2,)),
    "if": (python_branch, (2,)),
    "fori_loop": (lambda x: jax.lax.fori_loop(0, 3, lambda k, y: y * x + k, x), (2,)),
    "jit and vmap": (jax.jit(jax.vmap(lambda row: jax.nn.log_softmax(row)[0])), (2, 2)),
    "stop_gradient": (lambda x: x * jax.lax.stop_gradient(jnp.exp(x)), (2,)),
    "scatter": (lambda x: x.at[jnp.argmax(x)].add(x[0] ** 2), (3,)),
    "sort": (lambda x: jnp.cumsum(jnp.sort(x)), (3,)),
    "convolution": (lambda x: jnp.convolve(x, x[:2], "same"), (3,)),
    "solve": (lambda a: jnp.linalg.solve(a, a[0] ** 2), (2, 2)),
}


@pytest.mark.parametrize("name", OF_JAX)
def test_jax(name):
    function, shape = OF_JAX[name]
    with jax.enable_x64(True):
        own = (lambda x, f=f: f(jnp.asarray(x)) for f in (function, jax.jacrev(function)))
        agrees(function, "jax", shape, *own)


@wp.func
def soft_step(x: wp.float64):
    if x < wp.float64(0):
        return wp.exp(x)
    return x + wp.float64(1)


@wp.func
def weighted(v: wp.vec3d):
    total = wp.float64(0)
    for k in range(3):
        total += soft_step(v[k]) * wp.length(v)
    return total


def test_warp_with_a_loop_a_branch_and_a_nested_function():
    def steps(v):
        return np.where(v < 0, np.exp(v), v + 1).sum()

    def gradient(v):
        length = np.linalg.norm(v)
        return np.where(v < 0, np.exp(v), 1) * length + steps(v) * v / length

    agrees(weighted, "warp", (3,), lambda v: steps(v) * np.linalg.norm(v), gradient)


def through_numpy(x):
    return x * np.exp(x.detach().numpy()).sum()  # here


def through_python(x):
    return x * x.sum().item()  # here


def spectrum(x):
    return torch.fft.rfft(x).abs()  # here


def noisy(x):
    return x + torch.randn_like(x)  # here


def jax_through_numpy(x):
    return jnp.sum(np.asarray(x))  # here


def jax_spectrum(x):
    return jnp.abs(jnp.fft.rfft(x))  # here


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (through_numpy, "leaves the framework"),
        (through_python, "leaves the framework"),
        (spectrum, "fft"),
        (noisy, "rand"),
        (jax_through_numpy, "leaves the framework"),
        (jax_spectrum, "fft"),
    ],
)
def test_a_refusal_names_its_cause_and_its_line(function, cause):
    line = inspect.getsourcelines(function)[1] + 1
    backend = "jax" if function.__name__.startswith("jax") else "torch"
    with pytest.raises(gradharness.UsageError, match=rf"test_tracers.py:{line}: .*{cause}"):
        gradharness.check(function, like=(np.array([1.0, 2.0]),), backend=backend, truth="exact")


@pytest.mark.parametrize(
    ("like", "options", "message"),
    [
        ((torch.ones(1000, 1000),), {"truth": "exact"}, "past the limit of 256"),
        ((torch.arange(3),), {}, "no floating array"),
        ((torch.tensor([np.nan]),), {}, "ordinary numbers"),
        ((torch.ones(2), torch.ones(2)), {}, "raises at its example|takes"),
        ((torch.ones(2),), {"spaces": {"x": "unit"}}, "x = unit: the example"),
        ((torch.ones(2),), {"spaces": {"y": "unit"}}, "unknown argument 'y'"),
    ],
)
def test_a_bad_example_is_refused(like, options, message):
    with pytest.raises(gradharness.UsageError, match=message):
        gradharness.check(lambda x: x.exp(), like=like, **options)
