"""Running products and running logsumexps, in memory that grows as the length."""

from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.safe import jax as safe


def _along(op: Any, x: jax.Array, axis: int, reverse: bool) -> jax.Array:
    step = -1 if reverse else 1
    return jnp.moveaxis(op(jnp.moveaxis(x, axis, -1)[..., ::step])[..., ::step], -1, axis)


@twin()
def lax_cumprod(operand: Any, axis: int = 0, reverse: bool = False) -> Any:
    if not isinstance(operand.shape[axis], int):
        return NotImplemented
    return _along(safe.cumprod, widened(operand), axis, reverse)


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
