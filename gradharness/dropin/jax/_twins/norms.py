"""Norms of vectors and matrices."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._axes import Axes
from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.dropin.jax._twins.matrices import whole
from gradharness.safe import jax as safe
from gradharness.safe._arrays import spectra

_SPECTRAL: dict[Any, Any] = {
    "nuc": spectra.nuclear_norm,
    2: lambda xp, matrices: spectra.svdvals(xp, matrices).max(-1, initial=0),
    -2: lambda xp, matrices: spectra.svdvals(xp, matrices).min(-1),
}


def real_parts(vectors: jax.Array) -> jax.Array:
    """Real vectors of the same Euclidean length."""
    if jnp.iscomplexobj(vectors):
        return jnp.concatenate([vectors.real, vectors.imag], -1)
    return vectors


def _moduli(x: jax.Array) -> jax.Array:
    return safe.complex_abs(x) if jnp.iscomplexobj(x) else x


def _of_vectors(vectors: jax.Array, order: Any) -> Any:
    if order is None or order == 2:
        return safe.norm(real_parts(vectors))
    vectors = _moduli(vectors)
    if order in (1, math.inf, -math.inf):  # these take no power
        return jnp.linalg.vector_norm(vectors, axis=-1, ord=order)
    if order > 0:
        is_infinite = jnp.isinf(vectors).any(-1)
        finite = safe.norm_p(jnp.where(is_infinite[..., None], 1, vectors), float(order))
        return jnp.where(is_infinite, safe.norm_inf(vectors), finite)
    return NotImplemented


def _of_matrices(matrices: jax.Array, order: Any) -> Any:
    if order in (1, -1, math.inf, -math.inf):
        return jnp.linalg.matrix_norm(_moduli(matrices), ord=order)
    return NotImplemented if jnp.iscomplexobj(matrices) else whole(_SPECTRAL[order], matrices)


@twin(takes_complex=True)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    axes = Axes(jnp.shape(x), axis)
    result = _of_vectors(axes.merged(widened(x)), ord)
    return result if result is NotImplemented else axes.reduced(result, keepdims)


@twin(takes_complex=True)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "f", "fro"):
        return vector_norm.compute(x, axis=axis, keepdims=keepdims)
    if axis is None:
        axis = tuple(range(jnp.ndim(x)))
    if not isinstance(axis, tuple) or len(axis) == 1:
        return vector_norm.compute(x, axis=axis, keepdims=keepdims, ord=ord)
    result = _of_matrices(jnp.moveaxis(widened(x), axis, (-2, -1)), ord)
    return result if result is NotImplemented else Axes(x.shape, axis).reduced(result, keepdims)


@twin(takes_complex=True)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm.compute(x, ord, (-2, -1), keepdims)
