"""Variances, standard deviations and standardisation."""

from functools import partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from gradharness.dropin.jax._axes import Axes, masked
from gradharness.dropin.jax._call import Twin, twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.dropin.jax._twins.norms import real_parts
from gradharness.safe import jax as safe


def _centred(vectors: jax.Array, kept: jax.Array) -> jax.Array:
    """Less the mean of the kept entries. Equal entries give exactly 0."""
    # Differences from one entry are exact where those from the rounded mean are all error.
    first = jnp.take_along_axis(vectors, kept.argmax(-1, keepdims=True), -1)
    offsets = vectors - stop_gradient(first)
    count = kept.sum(-1, keepdims=True).astype(vectors.dtype)
    mean = jnp.where(kept, offsets / jnp.maximum(count, 1), 0).sum(-1, keepdims=True)
    return jnp.where(count > 0, offsets - mean, jnp.nan)


def _kept(axes: Axes, where: Any) -> jax.Array:
    return axes.merged(True if where is None else where).astype(bool)


def _spread(
    is_root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = None,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    if dtype is not None and not jnp.issubdtype(dtype, jnp.floating):
        return NotImplemented
    # JAX too computes in 32 bits where a narrower dtype is asked for.
    x = widened(a, None if dtype is None else jnp.promote_types(dtype, jnp.float32))
    lost = ddof if correction is None else correction
    if where is None and mean is None and isinstance(lost, Real) and not jnp.iscomplexobj(x):
        axes = Axes(x.shape, axis)
        result = (safe.std if is_root else safe.var)(axes.merged(x), float(lost))
        return axes.reduced(result, keepdims)

    x = masked(x if mean is None else x - jnp.asarray(mean).astype(x.dtype), where, 0)
    axes = Axes(x.shape, axis)
    vectors, kept = axes.merged(x), _kept(axes, where)
    if mean is None:
        vectors = jnp.where(kept, _centred(vectors, kept), 0)
    deviations = real_parts(vectors)
    freedom = (kept.sum(-1) - lost).astype(deviations.dtype)
    divisor = jnp.where(freedom > 0, freedom, 1)
    if is_root:
        result = safe.norm(deviations) / jnp.sqrt(divisor)
    else:
        result = (deviations * (deviations / divisor[..., None])).sum(-1)
    return axes.reduced(jnp.where(freedom > 0, result, jnp.nan), keepdims)


_CORRECTIONS = {"ddof": Real, "correction": Real}
var = Twin(partial(_spread, False), takes_complex=True, constants=_CORRECTIONS)
std = Twin(partial(_spread, True), takes_complex=True, constants=_CORRECTIONS)


def _over(deviations: jax.Array, root: jax.Array) -> jax.Array:
    """As in the safe layer_norm, 0 / 0 is 0 and has the gradient 0."""
    # An infinite or NaN entry that a mask dropped must not reach the gradient of the root.
    is_regular = jnp.isfinite(deviations) & jnp.isfinite(root) & (root != 0)
    quotient = safe.divide(jnp.where(is_regular, deviations, 0), jnp.where(is_regular, root, 1))
    irregular = jnp.where((deviations == 0) & (root == 0), 0, stop_gradient(deviations / root))
    return jnp.where(is_regular, quotient, irregular)


def _root_mean_square(vectors: jax.Array, kept: jax.Array, epsilon: Any) -> jax.Array:
    """sqrt(mean(vectors²) + epsilon) over the kept entries, with no square out of range."""
    count = kept.sum(-1, keepdims=True).astype(vectors.dtype)
    vectors = jnp.where(kept, vectors, 0)
    scale = stop_gradient(jnp.maximum(abs(vectors).max(-1, keepdims=True), jnp.sqrt(abs(epsilon))))
    scale = jnp.where(scale == 0, 1, scale)
    square = jnp.square(safe.divide(vectors, scale)).sum(-1, keepdims=True) / jnp.maximum(count, 1)
    root = scale * safe.sqrt(square + safe.divide(safe.divide(epsilon, scale), scale))
    return jnp.where(count > 0, root, jnp.nan)


@twin(constants={"epsilon": Real})
def standardize(
    x: Any,
    axis: Any = -1,
    mean: Any = None,
    variance: Any = None,
    epsilon: Any = 1e-5,
    where: Any = None,
    *,
    algorithm: str = "fast",
) -> jax.Array:
    given = [value for value in (x, mean, variance, epsilon) if value is not None]
    x = widened(x, jnp.result_type(*given, float))
    shape = jnp.broadcast_shapes(*map(jnp.shape, given))
    # Leading axes that only a parameter has must not shift the axes of x.
    named = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes = Axes(shape, tuple(k % x.ndim - x.ndim for k in named))
    if mean is None and variance is None and where is None and isinstance(epsilon, Real):
        return axes.restored(safe.layer_norm(axes.merged(x), float(epsilon)))

    vectors, kept = axes.merged(x), _kept(axes, where)
    deviations = _centred(vectors, kept) if mean is None else vectors - axes.merged(mean)
    epsilon = (
        axes.merged(epsilon).astype(x.dtype) if jnp.ndim(epsilon) else widened(epsilon, x.dtype)
    )
    if variance is not None:
        root = safe.sqrt(axes.merged(variance) + epsilon)
    elif mean is not None and algorithm == "fast":
        # With a mean that is not that of x, JAX's two algorithms are two functions.
        squares = jnp.square(jnp.where(kept, vectors, 0)).mean(-1, keepdims=True, where=kept)
        root = safe.sqrt(safe.relu(squares - jnp.square(axes.merged(mean))) + epsilon)
    else:
        root = _root_mean_square(deviations, kept, epsilon)
    return axes.restored(_over(deviations, root))
