"""logsumexp and the softmax, over any axes and with masks and weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._axes import Axes, masked
from gradharness.dropin.jax._call import Twin, twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.safe import jax as safe


def _shares(
    op: Callable[..., jax.Array], dropped: float, x: Any, axis: Any = -1, where: Any = None
) -> jax.Array:
    logits = masked(widened(x), where, -jnp.inf)
    axes = Axes(logits.shape, axis)
    return masked(axes.restored(op(axes.merged(logits))), where, dropped)


softmax = Twin(partial(_shares, safe.softmax, 0.0))
log_softmax = Twin(partial(_shares, safe.log_softmax, -math.inf))
# SciPy's take all axes by default.
scipy_softmax = Twin(partial(softmax.compute, axis=None))
scipy_log_softmax = Twin(partial(log_softmax.compute, axis=None))


def _weighted(logits: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The logarithm of the size of sum(weights × exp(logits)), and the sign of that sum."""
    counts = weights != 0
    top = jax.lax.stop_gradient(jnp.where(counts, logits, -jnp.inf).max(-1, keepdims=True))
    top = jnp.where(jnp.isfinite(top), top, 0)
    # A weight of 0 has a gradient too, but its term must stay finite to add nothing.
    limit = math.floor(math.log(jnp.finfo(logits.dtype).max))
    shifted = logits - top
    shifted = jnp.where(counts | (shifted < limit), shifted, limit)
    total = (weights * safe.exp(shifted)).sum(-1)
    size = safe.log(jnp.where(total == 0, 1, safe.abs(total))) + top[..., 0]
    return jnp.where(total == 0, -jnp.inf, size), jnp.sign(total)


@twin()
def logsumexp(
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Any = None,
) -> Any:
    if b is None:
        logits = masked(widened(a), where, -jnp.inf)
        axes = Axes(logits.shape, axis)
        size = safe.logsumexp(axes.merged(logits))
        sign = jnp.where(jnp.isnan(size), jnp.nan, size > -jnp.inf)
    else:
        logits, weights = floats(a, b)
        logits, weights = masked(logits, where, -jnp.inf), masked(weights, where, 0)
        axes = Axes(jnp.broadcast_shapes(logits.shape, weights.shape), axis)
        size, sign = _weighted(axes.merged(logits), axes.merged(weights))
        if not return_sign:
            size = jnp.where(sign < 0, jnp.nan, size)
    if return_sign:
        return axes.reduced(size, keepdims), axes.reduced(sign, keepdims)
    return axes.reduced(size, keepdims)


@twin()
def _reduce_logaddexp(
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> jax.Array:
    result = logsumexp.compute(widened(a, dtype), axis, keepdims=keepdims, where=where)
    return result if initial is None else safe.logaddexp(*floats(result, initial))


@twin(reduce=_reduce_logaddexp)
def logaddexp(x1: Any, x2: Any) -> jax.Array:
    return safe.logaddexp(*floats(x1, x2))
