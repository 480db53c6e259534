"""What a drop-in takes, what it refuses, and what it costs in memory."""

import math

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import gradharness.dropin.jax as dropin  # noqa: E402
import gradharness.dropin.jax.numpy as jnp  # noqa: E402
from tests.dropin.jax_calls import call  # noqa: E402

X = np.ones((2, 2), "f")
HEADS = np.ones((1, 2, 1, 2), "f")


@pytest.mark.parametrize(
    ("one", "error", "words"),
    [
        (
            call("lax.exp", X, accuracy=jax.lax.AccuracyMode.HIGHEST),
            NotImplementedError,
            "accuracy",
        ),
        (call("scipy.special.log_ndtr", X, 5), NotImplementedError, "series_order=5"),
        (
            call("nn.dot_product_attention", HEADS, HEADS, HEADS, implementation="cudnn"),
            NotImplementedError,
            "cudnn",
        ),
        (call("numpy.max", X, out=X), NotImplementedError, "out"),
        (call("numpy.logaddexp", X, X, where=X > 0), NotImplementedError, "where"),
        (call("numpy.max", X, where=X > 0), ValueError, "initial"),
        (call("numpy.std", X, ddof=1, correction=1), ValueError, "ddof"),
        (call("numpy.linalg.norm", X, "max"), ValueError, "order"),
        (call("numpy.linalg.norm", X, dim=1), TypeError, "jax.numpy.linalg.norm.*dim"),
        (call("numpy.sqrt", [1.0, 2.0]), TypeError, "list"),
    ],
    ids=lambda value: getattr(value, "path", ""),
)
def test_an_unsupported_argument_is_refused(one, error, words):
    with pytest.raises(error, match=words):
        one.on(dropin)


def test_python_numbers_give_a_weak_result():
    root = jnp.sqrt(4)
    assert root == 2 and (root * np.ones(2, "f2")).dtype == np.float16


def test_equal_exponents_of_two_types_promote_differently():
    base = np.int32([3])
    assert [jnp.power(base, n).dtype for n in (2, 2.0)] == [np.int32, np.float32]


def test_an_object_that_stands_for_an_array_is_taken():
    class Wrapped:
        def __jax_array__(self):
            return jax.numpy.asarray(4.0)

    assert jnp.sqrt(Wrapped()) == 2


def test_logaddexp_keeps_the_methods_of_a_ufunc():
    zeros = np.zeros(2, "f")
    assert isinstance(jnp.logaddexp, jax.numpy.ufunc)
    np.testing.assert_allclose(jnp.logaddexp.accumulate(zeros), [0, math.log(2)], rtol=1e-6)


def test_a_rotation_stays_safe_through_its_operations():
    ours, native = (root.scipy.spatial.transform.Rotation for root in (dropin, jax))

    def operations(quats):
        turn = ours(quats)
        return turn * turn, native(quats) * turn, turn.inv(), turn[0], turn.mean()

    assert {type(turn) for turn in jax.eval_shape(operations, np.ones((2, 4), "f"))} == {ours}


def test_strict_promotion_rules_bind_only_the_caller():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert jnp.std(X, 0, where=X > 0).tolist() == [0, 0]
        with pytest.raises(ValueError, match="rank_promotion"):
            jnp.hypot(X, X[0])


@pytest.mark.parametrize("op", [jnp.cumprod, dropin.lax.cumlogsumexp])
def test_a_scan_of_a_long_axis_makes_no_array_of_all_pairs(op):
    length = 64
    text = str(jax.make_jaxpr(op)(np.ones(length, "f")))
    assert f"[{length}]" in text and f"[{length},{length}]" not in text


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_reduction_over_explicitly_sharded_axes_is_placed_as_the_native_one(axis):
    mesh = jax.sharding.AbstractMesh((2,), ("i",), (jax.sharding.AxisType.Explicit,))
    sharding = jax.NamedSharding(mesh, jax.P(None, "i"))
    x = jax.ShapeDtypeStruct((4, 6), np.float32, sharding=sharding)
    with jax.sharding.use_abstract_mesh(mesh):
        ours, native = jax.eval_shape(lambda x: (jnp.std(x, axis), jax.numpy.std(x, axis)), x)
    assert (ours.shape, ours.sharding) == (native.shape, native.sharding)
