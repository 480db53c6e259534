"""Calls on which a drop-in must not differ from the framework, and `protect`."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from gradharness import dropin

T, J = dropin.torch, dropin.jax


def gradient(function, at, dtype=torch.float32):
    x = torch.as_tensor(at, dtype=dtype).clone().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def test_a_gate_at_its_bound_has_the_frameworks_gradient():
    native = gradient(lambda g: g.clamp(0, 1), [0, 1])  # 1, but 0 from torch 2.14
    assert_close(gradient(lambda g: T.clamp(g, 0, 1), [0, 1]), native)
    assert jax.grad(lambda g: J.numpy.clip(g, 0, 1))(0.0) == 0.5


@pytest.mark.parametrize("rows", [4, 5, 64])
def test_the_gradient_of_a_singular_determinant_is_its_cofactors(rows):
    a, cofactors = np.diag([1.0] * (rows - 1) + [0]), np.diag([0.0] * (rows - 1) + [1])
    np.testing.assert_allclose(gradient(T.linalg.det, a), cofactors, atol=1e-6)
    np.testing.assert_allclose(jax.grad(J.numpy.linalg.det)(a.astype("f")), cofactors, atol=1e-6)


@pytest.mark.parametrize("rows", [20, 181, 182])
def test_a_point_is_at_no_distance_from_itself(rows):
    e = torch.randn(rows, 128, generator=torch.Generator().manual_seed(0))
    assert not T.cdist(e, e).diagonal().any()
    differences = e.double()[:, None] - e.double()
    expected = 2 * F.normalize(differences, dim=-1).sum(1)
    assert_close(gradient(lambda x: T.cdist(x, x), e).double(), expected, atol=1e-3, rtol=1e-4)


def test_counting_distances_stay_in_the_graph():
    assert not gradient(lambda x: T.cdist(x, x, p=0), [[1, 2], [1, 3]]).any()


def test_a_zero_row_in_float16_has_a_finite_gradient():
    assert gradient(T.nn.functional.normalize, [[0, 0]], torch.float16).isfinite().all()


def test_a_batch_whose_labels_are_all_ignored_has_no_loss():
    logits = torch.ones(2, 3, requires_grad=True)
    loss = T.nn.functional.cross_entropy(logits, torch.tensor([-100, -100]))
    assert loss == 0
    assert not torch.autograd.grad(loss, logits)[0].any()


@pytest.mark.parametrize("at", [[0.5, 2], [0.5, 30], [0.5, 1e-30]])
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "exp", "sqrt"])
def test_the_input_may_be_written_to_afterwards(name, at):
    def residual(module, x):
        h = x * 1
        h += getattr(module, name)(h)
        return h

    ours, native = (gradient(lambda x, m=m: residual(m, x), at) for m in (T, torch))
    assert_close(ours, native)


@pytest.mark.parametrize("name", ["cholesky", "eigvalsh"])
def test_without_symmetrising_the_gradient_is_jaxs(name):
    a = jnp.array([[4.0, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 2]])

    def of(module):
        op = getattr(module.numpy.linalg, name)
        return jax.grad(lambda a: jnp.sin(op(a, symmetrize_input=False)).sum())(a)

    np.testing.assert_allclose(of(J), of(jax), atol=1e-5)


def in_place(x):
    return (x * x).sum().sqrt_()


# Each is a multiple of the length of x, whose least subgradient at 0 is 0.
LENGTHS = {
    "method": lambda x: (x * x).sum().sqrt(),
    "operator": lambda x: (x * x).sum() ** 0.5,
    "function": lambda x: torch.sqrt(x @ x),
    "in place": in_place,
    "checkpoint": lambda x: checkpoint(in_place, x, use_reentrant=False),
}


@pytest.mark.parametrize("length", LENGTHS.values(), ids=LENGTHS)
def test_torch_is_protected_within_the_block_alone(length):
    with T.protect():
        assert gradient(length, [0, 0]).tolist() == [0, 0]
        assert_close(gradient(length, [3, 4]), torch.tensor([0.6, 0.8]))
    assert gradient(length, [0, 0]).isnan().all()


def test_torchs_modules_are_protected():
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    padding = torch.tensor([[False, False], [True, True]])

    def attend(x):
        return layer(x, x, x, key_padding_mask=padding)[0]

    x = torch.ones(2, 2, 4)
    native = gradient(attend, x)
    with T.protect():
        ours = gradient(attend, x)
        assert not nn.Softmax(-1)(torch.full((3,), -torch.inf)).any()
    assert_close(ours[0], native[0])
    assert not ours[1].any()


def test_another_thread_is_not_protected():
    found = []
    thread = threading.Thread(target=lambda: found.append(gradient(in_place, [0, 0])))
    with T.protect():
        thread.start()
        thread.join()
    assert found[0].isnan().all()


def length_of(x):
    return (x**2).sum() ** 0.5


WAYS = {
    "inside grad": lambda f: jax.grad(J.protect(f)),
    "around grad": lambda f: J.protect(jax.grad(f)),
    "around jit": lambda f: J.protect(jax.jit(jax.grad(f))),
    "inside jit": lambda f: jax.jit(jax.grad(J.protect(jax.checkpoint(f)))),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("length", [length_of, jax.jit(length_of), lambda x: jnp.linalg.norm(x)])
def test_jax_is_protected_within_the_function_alone(way, length):
    assert jnp.isnan(jax.grad(length)(jnp.zeros(2))).all()
    assert way(length)(jnp.zeros(2)).tolist() == [0, 0]
    np.testing.assert_allclose(way(length)(jnp.array([3.0, 4])), [0.6, 0.8], rtol=1e-6)
    assert jnp.isnan(jax.grad(length)(jnp.zeros(2))).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_protected_code_compiles_whole():
    def loss(a):
        heads = a[None, None]
        attended = F.scaled_dot_product_attention(heads, heads, heads)
        return a.det() + (a * a).sum(1)[-1].sqrt() + 0 * (torch.cdist(a, a) + attended).sum()

    a = torch.diag(torch.tensor([1.0, 1, 1, 1, 0]))
    with T.protect():
        found = gradient(torch.compile(loss, fullgraph=True, backend="aot_eager"), a)
    assert_close(found, torch.eye(5) - a)


def test_integers_divided_in_place_are_refused():
    with T.protect(), pytest.raises(RuntimeError, match="can't be cast"):
        torch.arange(3).div_(torch.ones(3, requires_grad=True))


TRACED = {
    "sqrt": lambda x: x.abs().sqrt(),
    "in place": lambda x: x.abs().sqrt_(),
    "std": lambda x: x.std(0),
    "det": torch.det,
    "svdvals": torch.linalg.svdvals,
    "solve": lambda x: torch.linalg.solve(x, x.mT),
    "cdist": lambda x: torch.cdist(x, x + 1, 3),
    "cdist by blocks": lambda x: torch.cdist(x.repeat(1, 1, 70), x.repeat(1, 70, 70) + 1, 3),
    "layer_norm": lambda x: torch.nn.functional.layer_norm(x, [5]),
    "cross_entropy": lambda x: torch.nn.functional.cross_entropy(x, x.softmax(1)),
    "attention": lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x),
}


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("function", TRACED.values(), ids=TRACED)
def test_a_trace_passes_its_check_in_silence_and_holds_for_another_batch(function):
    x = torch.randn(7, 5, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    with T.protect():
        traced = torch.jit.trace(lambda x: function(2 * x), (x[:2].requires_grad_(),))
    assert_close(traced(x), function(2 * x))
    assert_close(gradient(traced, x, x.dtype), gradient(lambda x: function(2 * x), x, x.dtype))


@pytest.mark.filterwarnings("ignore")
def test_a_large_matrix_is_protected_in_torchscript():
    a = torch.diag(torch.tensor([1.0, 1, 1, 1, 0]))
    traced = torch.jit.trace(lambda x: T.det(x), (torch.eye(5),), check_trace=False)
    assert_close(gradient(traced, a), torch.eye(5) - a)
