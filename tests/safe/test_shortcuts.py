"""Both sides of each shortcut, against exact fractions."""

from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

jax = pytest.importorskip("jax")
wp = pytest.importorskip("warp")

from gradharness.safe import jax as safe_jax  # noqa: E402
from gradharness.safe import warp as safe_warp  # noqa: E402

EPS = 2.0**-23
# Its 2 × 2 minors cancel to their last bits.
NEARLY_RANK_ONE = np.ones((3, 3)) + EPS * np.array([[1, 0, 3], [0, 2, 1], [5, 0, 0]])
WELL_CONDITIONED = np.array([[2, 0.3, 0], [-0.7, 3, 1.1], [0.9, 0, 4]])
EXPONENTS = [-40, -25, -23, -10, 0, 10, 21, 25, 40]


@wp.kernel
def determinants(a: wp.array[wp.mat33], out: wp.array[float]):
    out[wp.tid()] = safe_warp.det(a[wp.tid()])


@wp.kernel
def inverses(a: wp.array[Any], out: wp.array[Any]):
    out[wp.tid()] = safe_warp.inv(a[wp.tid()])


def cofactors(a):
    a = [[Fraction(float(x)) for x in row] * 2 for row in a] * 2
    return np.array(
        [
            [
                a[i + 1][j + 1] * a[i + 2][j + 2] - a[i + 1][j + 2] * a[i + 2][j + 1]
                for j in range(3)
            ]
            for i in range(3)
        ]
    )


def determinant(a):
    return sum(Fraction(float(x)) * y for x, y in zip(a[0], cofactors(a)[0], strict=True))


def launched(kernel, matrices, result, cotangent):
    a = wp.array(matrices, dtype=wp.mat33, device="cpu", requires_grad=True)
    out = wp.zeros(len(a), result, device="cpu", requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, len(a), [a], [out], device="cpu")
    tape.backward(grads={out: wp.full(len(a), result(cotangent), result, device="cpu")})
    return out.numpy(), a.grad.numpy()


@pytest.mark.parametrize("matrix", [NEARLY_RANK_ONE, WELL_CONDITIONED])
def test_warps_cofactors_keep_their_digits_at_any_size(matrix):
    matrices = np.float32([matrix * 2.0**k for k in EXPONENTS])
    _, found = launched(determinants, matrices, wp.float32, 1)
    assert_allclose(found, np.float64([cofactors(a) for a in matrices]), rtol=2 * EPS)


@pytest.mark.parametrize("cotangent", [1, 2.0**40, 2.0**-40])
def test_warps_inverse_has_its_gradient_at_any_size(cotangent):
    matrices = np.float32([WELL_CONDITIONED * 2.0**k for k in EXPONENTS])
    values, gradients = launched(inverses, matrices, wp.mat33, cotangent)
    for a, value, gradient in zip(matrices, values, gradients, strict=True):
        inverse = np.float64(cofactors(a).T / determinant(a))
        assert_allclose(value, inverse, rtol=4 * EPS)
        expected = -cotangent * np.outer(inverse.sum(0), inverse.sum(1))
        assert_allclose(gradient, expected, rtol=16 * EPS)


@pytest.mark.parametrize("neighbour", [[2.0, 0.0, 4.0], [2.0**-100, 2.0**-100, 2.0**120]])
def test_jaxs_running_product_is_right_whatever_its_batch_holds(neighbour):
    batch = np.array([[0.5, -3.0, 7.0], neighbour])
    x, y, z = batch.T
    value, pull = jax.vjp(safe_jax.cumprod, batch.astype("float32"))
    assert_allclose(value, np.float32(batch.cumprod(-1)), rtol=EPS)
    (last,) = pull(np.float32([[0, 0, 1]] * 2))
    assert_allclose(last, np.float32([y * z, x * z, x * y]).T, rtol=EPS)


@pytest.mark.parametrize("size", [1, 2.0**23, 2.0**-23, 2.0**100, 2.0**-100])
def test_jaxs_complex_quotient_is_right_whatever_its_batch_holds(size):
    z, w = np.array([1 + 2j, (3 - 1j) * size]), np.array([0.5 - 1j, (0.75 + 1j) * size])
    value, pull = jax.vjp(safe_jax.complex_divide, np.complex64(z), np.complex64(w))
    assert_allclose(value, z / w, rtol=4 * EPS)
    assert_allclose(pull(np.complex64([1, 1])), [1 / w, -z / w**2], rtol=4 * EPS)


def test_jaxs_exp2_is_exact_at_whole_numbers_and_close_between():
    whole = np.arange(-126, 128, dtype="float32")
    assert safe_jax.exp2(whole).tolist() == [2.0 ** int(k) for k in whole]
    x = np.random.default_rng(0).uniform(-126, 128, 500).astype("float32")
    assert_allclose(safe_jax.exp2(x), [float(mpmath.power(2, float(k))) for k in x], rtol=2 * EPS)
    ends = np.float32([128, np.inf, -200, -np.inf, np.nan])
    np.testing.assert_array_equal(safe_jax.exp2(ends), [np.inf, np.inf, 0, 0, np.nan])
