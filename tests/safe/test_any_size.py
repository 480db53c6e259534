"""The matrix ops and the scans at real sizes, against closed forms and exact small blocks."""

import itertools

import jax
import mpmath
import numpy as np
import pytest
import torch

from gradharness.safe import jax as safe_jax
from gradharness.safe import torch as safe_torch


class Torch:
    safe = safe_torch

    def value(self, function, a):
        return function(torch.tensor(a)).numpy()

    def gradient(self, function, a):
        return torch.func.grad(function)(torch.tensor(a)).numpy()

    def curvature(self, function, a, direction):
        slope = torch.func.grad(function)
        return torch.func.jvp(slope, (torch.tensor(a),), (torch.tensor(direction),))[1].numpy()

    def constant(self, a):
        return torch.tensor(a)


class Jax:
    safe = safe_jax

    def value(self, function, a):
        return np.asarray(jax.jit(function)(a))

    def gradient(self, function, a):
        return np.asarray(jax.jit(jax.grad(function))(a))

    def curvature(self, function, a, direction):
        return np.asarray(
            jax.jit(lambda x, t: jax.jvp(jax.grad(function), (x,), (t,))[1])(a, direction)
        )

    def constant(self, a):
        return a


@pytest.fixture(params=[Torch(), pytest.param(Jax(), marks=pytest.mark.slow)], ids=["torch", "jax"])
def way(request):
    with jax.enable_x64(True):
        yield request.param


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def orthogonal(rows, columns, seed):
    return np.linalg.qr(draw(max(rows, columns), min(rows, columns), seed=seed))[0]


def with_values(values, rows, columns):
    return orthogonal(rows, len(values), 1) * values @ orthogonal(columns, len(values), 2).T


def symmetric(values):
    return (basis := orthogonal(len(values), len(values), 1)) * values @ basis.T


def sqrtm(a):
    values, vectors = np.linalg.eigh((a + a.T) / 2)
    return vectors * np.sqrt(values) @ vectors.T


def polar(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh


REPEATED = np.array([2.0, 2, 2, 1, 1, 0.5])
APART = np.array([3.0, 2.5, 2, 1.5, 1, 0.5])
# numpy's function, and a matrix at which it is smooth, though its factors need not be.
SMOOTH = {
    "det": (np.linalg.det, with_values(APART, 6, 6)),
    "det of rank 5": (np.linalg.det, with_values(APART * (APART > 0.5), 6, 6)),
    "det of rank 4": (np.linalg.det, with_values(APART * (APART > 1), 6, 6)),
    "det of a shift": (np.linalg.det, np.eye(6, k=1)),
    "inv": (np.linalg.inv, with_values(REPEATED, 6, 6)),
    "cholesky": (lambda a: np.linalg.cholesky((a + a.T) / 2), symmetric(REPEATED)),
    "eigvalsh": (lambda a: np.linalg.eigvalsh((a + a.T) / 2), symmetric(APART)),
    "sqrtm": (sqrtm, symmetric(REPEATED)),
    "polar": (polar, with_values(REPEATED, 6, 6)),
    "polar of a tall one": (polar, with_values(REPEATED, 8, 6)),
    "polar of a wide one": (polar, with_values(REPEATED, 6, 7)),
    "svdvals of a wide one": (lambda a: np.linalg.svd(a)[1], with_values(APART, 6, 8)),
    "spectral_norm": (lambda a: np.linalg.norm(a, 2), with_values(3 - REPEATED, 7, 6)),
    "nuclear_norm": (lambda a: np.linalg.norm(a, "nuc"), with_values(REPEATED, 8, 6)),
    "cumprod": (lambda v: np.cumprod(v, -1), np.array([[2, -0.5, 0, 3, 0, 1.5], APART])),
    "logcumsumexp": (lambda v: np.logaddexp.accumulate(v, -1), draw(2, 7)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_value_and_two_derivatives_are_those_of_differences(way, name):
    (reference, a), op = SMOOTH[name], getattr(way.safe, name.split()[0])
    weights, direction, step = draw(*np.shape(reference(a)), seed=3), draw(*a.shape, seed=4), 1e-4
    below, at, above = (np.sum(reference(a + k * step * direction) * weights) for k in (-1, 0, 1))

    def loss(x):
        return (op(x) * way.constant(weights)).sum()

    assert way.value(loss, a) == pytest.approx(at, abs=1e-12)
    slope, bend = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    assert np.sum(way.gradient(loss, a) * direction) == pytest.approx(slope, rel=1e-5, abs=1e-6)
    assert np.sum(way.curvature(loss, a, direction) * direction) == pytest.approx(
        bend, rel=1e-4, abs=1e-5
    )


def set_into(block, rows, dtype=np.float32):
    """In an identity whose rows and columns are shuffled alike. With the block's places."""
    places = np.ix_(*[np.random.default_rng(rows).permutation(rows)[: len(block)]] * 2)
    whole = np.eye(rows, dtype=dtype)
    whole[places] = block
    return whole, places


def exact_cofactors(block):
    def minor(i, j):
        (a, b), (c, d) = (
            map(mpmath.mpf, row) for row in np.delete(np.delete(block, i, 0), j, 1).tolist()
        )
        return float((-1) ** (i + j) * (a * d - b * c))

    with mpmath.workprec(400):
        return np.reshape([*itertools.starmap(minor, np.ndindex(3, 3))], (3, 3))


BLOCKS = {
    "of rank 2": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    "with a row of zeros": [[1, 2, 3], [0, 0, 0], [2, 1, 1]],
    "nilpotent": [[0, 1, 0], [0, 0, 1], [0, 0, 0]],
    "whose determinant underflows": np.diag([1e-30, 1e-30, 1]),
    "whose determinant overflows": 1e15 * np.array([[2, 1, 0], [1, 3, 1], [0, 1, 4]]),
}


@pytest.mark.parametrize("rows", [5, 64, pytest.param(512, marks=pytest.mark.slow)])
def test_the_gradient_of_det_is_the_cofactors_of_a_block(way, rows):
    blocks = np.array([*BLOCKS.values()], np.float32)
    wholes = [set_into(block, rows) for block in blocks]
    gradients = way.gradient(lambda a: way.safe.det(a).sum(), np.stack([x for x, _ in wholes]))
    for name, block, (_, places), gradient in zip(BLOCKS, blocks, wholes, gradients, strict=True):
        expected = exact_cofactors(block)
        np.testing.assert_allclose(
            gradient[places], expected, 1e-4, 1e-5 * abs(expected).max(), err_msg=name
        )


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scaling_a_matrix_scales_its_gradients(way, scale):
    a = with_values(np.linspace(1, 2, 64), 64, 64)
    scaled, safe = (scale * a).astype(np.float32), way.safe
    pairs = [
        (way.gradient(lambda x: safe.slogdet(x)[1], scaled) * scale, np.linalg.inv(a).T),
        (way.value(safe.inv, scaled) * scale, np.linalg.inv(a)),
        (way.value(lambda x: safe.solve(x, x[:, 0]), scaled), np.eye(64)[0]),
        (way.gradient(safe.nuclear_norm, scaled), polar(a)),
        (way.value(safe.sqrtm, (scale * a @ a.T).astype(np.float32)) / scale**0.5, sqrtm(a @ a.T)),
    ]
    for got, expected in pairs:
        np.testing.assert_allclose(got, expected, atol=2e-5)


@pytest.mark.parametrize("name", ["inv", "cholesky", "sqrtm", "polar", "svdvals", "det"])
def test_a_masked_matrix_outside_the_domain_leaks_no_nan(way, name):
    stack = np.stack([symmetric(APART), np.diag([1.0, 1, 1, 1, 0, -1]), np.full((6, 6), np.inf)])
    gradient = way.gradient(lambda a: getattr(way.safe, name)(a)[0].sum(), stack)
    assert np.isfinite(gradient).all()
    assert not gradient[1:].any()
    assert np.isnan(way.value(getattr(way.safe, name), stack)[2]).any()


def test_a_long_product_comes_back_into_range(way):
    v = np.repeat(np.float32([0.25, 4, 1]), 200)
    assert way.value(way.safe.cumprod, v)[[199, 399, 599]].tolist() == [0, 1, 1]
    np.testing.assert_allclose(way.gradient(lambda x: way.safe.cumprod(x)[-1], v), 1 / v, 1e-6)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_a_product_out_of_range_has_its_gradient(way, size):
    v = np.float32([1, 1, size, 1, size, 1])
    gradient = way.gradient(lambda x: way.safe.cumprod(x)[-1], v)
    np.testing.assert_allclose(gradient[[2, 4]], size, 1e-6)


def test_cdist_of_many_points_is_0_on_its_diagonal(way):
    points = draw(200, 64).astype(np.float32)
    exact = np.linalg.norm(points[:, None].astype(float) - points, axis=-1)
    np.testing.assert_allclose(way.value(lambda x: way.safe.cdist(x, x), points), exact, 1e-6)
    assert not way.gradient(lambda x: way.safe.cdist(x, x).diagonal().sum(), points).any()


@pytest.mark.parametrize("length", [3, 5000])
def test_equal_entries_have_no_tangent_in_a_layer_norm_without_eps(length):
    from gradharness.safe import torch as safe

    tangent = 9 * torch.randn(length, generator=torch.Generator().manual_seed(0))
    _, found = torch.func.jvp(
        lambda v: safe.layer_norm(v, eps=0.0), (torch.zeros(length),), (tangent,)
    )
    assert not found.any()
