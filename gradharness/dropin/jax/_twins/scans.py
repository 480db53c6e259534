"""Running products and running logsumexps, in memory that grows as the length."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.safe import jax as safe
from gradharness.safe._wiring.jax_arrays import JAX


def _along(op: Any, x: jax.Array, axis: int, reverse: bool) -> jax.Array:
    step = -1 if reverse else 1
    return jnp.moveaxis(op(jnp.moveaxis(x, axis, -1)[..., ::step])[..., ::step], -1, axis)


def _cumprod(v: jax.Array) -> jax.Array:
    """JAX's own joins stretches of entries, whose products are ratios of the running ones."""
    sizes = abs(jnp.cumprod(jax.lax.stop_gradient(v), -1))
    large = float(jnp.finfo(v.dtype).max) ** 0.25
    is_ordinary = ((sizes > 1 / large) & (sizes < large)).all()
    # Without the checkpoint, the rare branch's many residuals would be filled on every call.
    quick, general = jax.checkpoint(partial(jnp.cumprod, axis=-1)), jax.checkpoint(safe.cumprod)
    result: jax.Array = JAX.branch(is_ordinary, lambda: quick(v), lambda: general(v))
    return result


@twin()
def lax_cumprod(operand: Any, axis: int = 0, reverse: bool = False) -> Any:
    if not isinstance(operand.shape[axis], int):
        return NotImplemented
    return _along(_cumprod, widened(operand), axis, reverse)


@twin()
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
    x = widened(a, dtype)
    if axis is None or x.ndim == 0:
        return lax_cumprod.compute(x.ravel())
    return lax_cumprod.compute(x, axis)


@twin()
def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    result = cumprod.compute(x, axis, dtype)
    if result is NotImplemented or not include_initial:
        return result
    ones = jnp.ones_like(jax.lax.slice_in_dim(result, 0, 1, axis=axis or 0))
    return jnp.concatenate([ones, result], axis or 0)


@twin()
def cumlogsumexp(operand: Any, axis: int = 0, reverse: bool = False) -> Any:
    x = widened(operand)
    return (
        _along(safe.logcumsumexp, x, axis, reverse)
        if isinstance(x.shape[axis], int)
        else NotImplemented
    )
