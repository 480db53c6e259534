import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402

from gradharness.safe import jax as safe  # noqa: E402
from tests.safe.shapes import on_real_numbers, shapes_of  # noqa: E402


def gradients(function, *args):
    value, pull = jax.vjp(function, *args)
    return pull(jax.tree.map(jnp.ones_like, value))


def every_op(x):
    results = []
    for name in on_real_numbers(safe.__all__):
        args = [x[:, : math.prod(shape)].reshape(len(x), *shape) for shape in shapes_of(name)]
        results += [getattr(safe, name)(*args), *gradients(getattr(safe, name), *args)]
    return results


@pytest.mark.slow
def test_every_op_lowers_for_cuda_without_float64_or_a_call_to_the_host():
    with jax.enable_x64(True):
        x = jax.ShapeDtypeStruct((2, 9), jnp.float32)
        module = jax.export.export(jax.jit(every_op), platforms=["cuda"])(x).mlir_module()
    assert "xf32>" in module
    assert "f64" not in module
    assert "callback" not in module


def test_every_op_keeps_half_precision():
    results = jax.eval_shape(every_op, jax.ShapeDtypeStruct((0, 9), jnp.bfloat16))
    assert {result.dtype for result in jax.tree.leaves(results)} == {jnp.dtype(jnp.bfloat16)}


def test_arguments_broadcast_and_their_gradients_are_summed():
    by_x, by_y = gradients(safe.hypot, jnp.full((2, 1), 3.0), jnp.array([4.0, 0.0]))
    assert_allclose(by_x, [[1.6], [1.6]], rtol=1e-6)
    assert_allclose(by_y, [1.6, 0], rtol=1e-6)


def test_numbers_and_integers_promote_as_in_jax():
    assert safe.pow(jnp.float16(3), 2).dtype == jnp.float16
    assert safe.sqrt(np.array([4, 9])).tolist() == [2, 3]
    assert jax.grad(safe.maximum, argnums=1)(3.0, 3.0) == 0.5
    assert (safe.sqrt(4.0) * jnp.float16(1)).dtype == jnp.float16


def test_norm_takes_any_axis():
    v = jnp.array([[3.0, 0.0], [4.0, 0.0]])
    assert safe.norm(v, axis=0, keepdims=True).tolist() == [[5, 0]]
    assert_allclose(gradients(lambda v: safe.norm(v, axis=0), v)[0], v / 5, rtol=1e-6)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_every_way_to_a_hessian_works(outer, inner):
    assert jax.jit(outer(inner(lambda x: (safe.sqrt(x) - 2) ** 2)))(4.0) == 0.125
    hessian = jax.jit(outer(inner(safe.norm)))(jnp.array([3.0, 4.0]))
    assert_allclose(hessian, np.array([[16, -12], [-12, 9]]) / 125, rtol=1e-6)


def test_vmap_batches_any_of_the_arguments():
    gradient = jax.vmap(jax.grad(safe.atan2), in_axes=(None, 0))
    assert gradient(0.0, jnp.array([0.0, 2.0])).tolist() == [0, 0.5]
    assert jax.vmap(safe.norm, in_axes=1)(jnp.array([[3.0, 0.0], [4.0, 0.0]])).tolist() == [5, 0]


def test_ops_work_under_scan_and_checkpoint():
    def twice(x):
        return jax.lax.scan(jax.checkpoint(lambda x, _: (safe.sqrt(x), None)), x, length=2)[0]

    assert jax.vmap(jax.grad(twice))(jnp.array([0.0, 16.0])).tolist() == [0, 1 / 32]


def test_a_subnormal_input_is_zero_throughout_or_not_at_all():
    tiny = np.float32(1e-40)
    assert jax.grad(safe.cbrt)(tiny) in (0, pytest.approx(float(tiny) ** (-2 / 3) / 3))
    assert safe.xlogy(0.0, tiny) == 0
    assert np.isfinite(safe.atan2(tiny, tiny))


def test_ops_work_with_jit_disabled():
    with jax.disable_jit():
        assert jax.grad(safe.sqrt)(0.0) == 0


def test_ops_work_on_shards_beside_a_replicated_argument():
    mesh = jax.make_mesh((1,), ("batch",), axis_types=(jax.sharding.AxisType.Auto,))
    split, whole = jax.sharding.PartitionSpec("batch"), jax.sharding.PartitionSpec()
    sharded = jax.shard_map(safe.hypot, mesh=mesh, in_specs=(whole, split), out_specs=split)
    by_x, by_y = gradients(jax.jit(sharded), jnp.array(3.0), jnp.array([4.0, 0.0]))
    assert_allclose([by_x, *by_y], [1.6, 0.8, 0], rtol=1e-6)


def test_ops_work_on_explicitly_sharded_arrays():
    mesh = jax.make_mesh((1,), ("batch",), axis_types=(jax.sharding.AxisType.Explicit,))
    with jax.set_mesh(mesh):
        v = jax.device_put(jnp.array([[3.0, 4.0], [0.0, 0.0]]), jax.P("batch"))
        gradient = jax.jit(jax.grad(lambda v: safe.pow(2, safe.norm(v)).sum()))(v)
    assert_allclose(gradient, np.array([[0.6, 0.8], [0, 0]]) * 32 * np.log(2), rtol=1e-6)


def test_a_parameter_may_be_traced_but_has_no_gradient():
    assert jax.jit(jax.grad(safe.leaky_relu))(-1.0, 0.25) == 0.25
    with pytest.raises(TypeError, match="no gradient"):
        jax.grad(safe.leaky_relu, argnums=1)(-1.0, 0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: safe.sqrt([4.0]), "not list"),
        (lambda: safe.sqrt(jnp.array(1j)), "not complex"),
        (lambda: safe.norm(1.0), "must be a vector"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("neighbour", [[2.0, 3.0, 4.0], [0.0, 3.0, 4.0], [1e30, 1e30, 1e-30]])
def test_a_product_is_the_same_whether_or_not_its_batch_takes_the_shortcut(neighbour):
    x, y, z = neighbour
    batch = jnp.array([[0.5, -3.0, 7.0], neighbour])
    assert_allclose(safe.prod(batch), [-10.5, x * y * z], rtol=1e-6)
    by_last = x * y if x < 1e30 else math.inf
    slopes = [[-21, 3.5, -1.5], [y * z, x * z, by_last]]
    assert_allclose(gradients(safe.prod, batch)[0], slopes, rtol=1e-6)


@pytest.mark.parametrize("length", [1, 2, 4, 5])
def test_short_and_long_running_products_have_their_gradient_at_a_zero(length):
    v = jnp.array([0.0, 2.0, 3.0, 4.0, 5.0][:length])
    by_the_zero = sum(math.factorial(k) for k in range(1, length + 1))
    assert gradients(safe.cumprod, v)[0].tolist() == [by_the_zero] + [0] * (length - 1)
