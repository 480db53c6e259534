"""Attention by the safe softmax. The safe `attention` would hold the scores once per feature."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.safe import jax as safe

# JAX gives a masked score this share of the lowest float32. So a query whose keys are all masked
# gets the mean of the values, and a drop-in must agree.
_MASKED_SCORE = 0.7 * float(jnp.finfo(jnp.float32).min)


def _with_four_axes(array: Any) -> jax.Array:
    array = jnp.asarray(array)
    return array.reshape((1,) * (4 - array.ndim) + array.shape)


def _within(lengths: Any, places: jax.Array) -> jax.Array:
    return places < jnp.asarray(lengths)[:, None, None, None]


@twin(only={"implementation": (None, "xla")})
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: Any = None,
    is_causal: bool = False,
    query_seq_lengths: Any = None,
    key_value_seq_lengths: Any = None,
    local_window_size: Any = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    shape = jnp.asarray(query).shape
    query, key, value = map(_with_four_axes, (query, key, value))
    batch, queries, heads, features = query.shape
    keys, groups = key.shape[1:3]

    # The heads of a group share their keys and values.
    grouped = query.reshape(batch, queries, groups, heads // groups, features)
    working = widened(query).dtype
    scores = jnp.einsum("bqghf,bkgf->bghqk", grouped, key, preferred_element_type=working)
    scores = scores.reshape(batch, heads, queries, keys)
    scores *= jnp.asarray(1 / math.sqrt(features) if scale is None else scale, working)
    if bias is not None:
        scores = (scores + _with_four_axes(bias)).astype(working)

    row, column = jnp.arange(queries)[:, None], jnp.arange(keys)
    conditions = [] if mask is None else [_with_four_axes(mask)]
    if is_causal:
        conditions.append(column <= row)
    if local_window_size is not None:
        is_pair = isinstance(local_window_size, tuple)
        before, after = local_window_size if is_pair else (local_window_size, local_window_size)
        conditions.append((row - before <= column) & (column <= row + after))
    if query_seq_lengths is not None:
        conditions.append(_within(query_seq_lengths, row))
    if key_value_seq_lengths is not None:
        conditions.append(_within(key_value_seq_lengths, column))
    for condition in conditions:
        scores = jnp.where(condition, scores, _MASKED_SCORE)

    weights = safe.softmax(scores).astype(value.dtype)
    weights = weights.reshape(batch, groups, heads // groups, queries, keys)
    result = jnp.einsum("bghqk,bkgf->bqghf", weights, value).reshape(query.shape)
    if query_seq_lengths is not None:
        result = jnp.where(_within(query_seq_lengths, row[..., None]), result, 0)
    if not return_residual:
        return result.reshape(shape)
    # JAX's residual has no gradient either.
    residual = safe.logsumexp(jax.lax.stop_gradient(scores)).mT
    return result.reshape(shape), residual.reshape(shape[:-1])
