"""JAX, for the ops on whole arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_solve

from gradharness.safe._arrays.interface import Array, Arrays


class JaxArrays(Arrays):
    np = jnp

    def working(self, *arrays: Any) -> tuple[list[Array], Any]:
        dtype = jnp.result_type(*arrays, float)
        if jnp.issubdtype(dtype, jnp.complexfloating):
            raise TypeError("this op takes real numbers, not complex ones")
        return [
            jnp.asarray(x, jnp.float64 if dtype == jnp.float64 else jnp.float32) for x in arrays
        ], dtype

    def cast(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def detach(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def exponent_field(self, x: Array) -> Array:
        bits = jax.lax.bitcast_convert_type(abs(x), f"int{8 * x.dtype.itemsize}")
        return bits >> self.layout(x)[0]

    def power_of_two(self, exponent: Array, like: Array) -> Array:
        digits, bias = self.layout(like)
        field = (exponent + bias).astype(f"int{8 * like.dtype.itemsize}")
        return jax.lax.bitcast_convert_type(field << digits, like.dtype)

    def eye(self, like: Array) -> Array:
        return jnp.eye(*like.shape[-2:], dtype=like.dtype)

    def triangle(self, v: Array) -> Array:
        return jnp.tri(v.shape[-1], dtype=bool)

    def rows_of(self, a: Array, order: Array) -> Array:
        return jnp.take_along_axis(a, order[..., None], -2)

    def lu(self, a: Array) -> tuple[Array, Array, Callable[[], Array]]:
        factors, swaps, _ = jax.lax.linalg.lu(a)
        parity = (swaps != jnp.arange(a.shape[-1])).sum(-1) % 2
        identity = jnp.broadcast_to(self.eye(a), a.shape)
        inverse = partial(
            jnp.vectorize(_lu_solve, signature="(n,n),(n),(n,n)->(n,n)"), factors, swaps, identity
        )
        return factors.diagonal(0, -2, -1), (1 - 2 * parity).astype(a.dtype), inverse

    def solve(self, a: Array, b: Array) -> Array:
        return jnp.linalg.solve(a, b)

    def cholesky(self, a: Array) -> tuple[Array, Array]:
        lower = jnp.linalg.cholesky(a, symmetrize_input=False)
        diagonal = lower.diagonal(0, -2, -1)
        return lower, ((diagonal > 0) & (diagonal < jnp.inf)).all(-1)

    def branch(self, test: Array, quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
        return jax.lax.cond(_for_all_samples(test), quick, general)

    def curvature(self, form: Callable[..., Array], change: Array, *held: Array) -> Array:
        return _flat(form, change, held)

    def by_blocks(
        self, function: Callable[..., Array], rows: Array, size: int, *held: Array
    ) -> Array:
        def of_one(row: Array) -> Array:
            return function(row[..., None, :], *held)[..., 0, :]

        results = jax.lax.map(jax.checkpoint(of_one), jnp.moveaxis(rows, -2, 0), batch_size=size)
        return jnp.moveaxis(results, 0, -2)

    def precisely(self) -> Any:
        return jax.default_matmul_precision("highest")


def _lu_solve(factors: Array, swaps: Array, sides: Array) -> Array:
    return lu_solve((factors, swaps), sides)


@jax.custom_batching.custom_vmap
def _for_all_samples(test: Array) -> Array:
    """Under `vmap`, a test for each sample would make both branches run."""
    return test


@_for_all_samples.def_vmap
def _of_a_batch(_: int, __: Any, test: Array) -> tuple[Array, bool]:
    return _for_all_samples(test.all()), False


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _flat(form: Callable[..., Array], change: Array, held: Any) -> Array:
    return jnp.zeros_like(change[..., 0, 0])


@_flat.defjvp
def _flat_jvp(form: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _flat(form, *primals), (_slope(form, *primals) * tangents[0]).sum((-2, -1))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _slope(form: Callable[..., Array], change: Array, held: Any) -> Array:
    return jnp.zeros_like(change)


@_slope.defjvp
def _slope_jvp(form: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    change, held = primals
    with jax.default_matmul_precision("highest"):
        gradient = jax.grad(lambda x: form(x, *jax.lax.stop_gradient(held)).sum())
        return _slope(form, *primals), jax.jvp(gradient, (jnp.zeros_like(change),), (tangents[0],))[
            1
        ]


JAX = JaxArrays()
