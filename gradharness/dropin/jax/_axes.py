"""Any set of axes as one last axis, which is what a safe op takes."""

import math
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp


class Axes:
    """The axes that a native `axis=` names, in arrays of one shape."""

    def __init__(self, shape: tuple[int, ...], axis: Any) -> None:
        rank = len(shape)
        named = range(rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
        if not all(isinstance(k, Integral) for k in named):
            raise NotImplementedError(f"a drop-in takes axes by number, not axis={axis!r}")
        self._shape = shape
        self._chosen = tuple(int(k) % rank for k in named)
        self._last = tuple(range(rank - len(self._chosen), rank))
        self._others = tuple(n for k, n in enumerate(shape) if k not in self._chosen)
        self._lengths = tuple(shape[k] for k in self._chosen)

    def merged(self, array: Any) -> jax.Array:
        """Broadcast to the shape, with the axes joined into the last."""
        moved = jnp.moveaxis(jnp.broadcast_to(array, self._shape), self._chosen, self._last)
        return moved.reshape(*self._others, math.prod(self._lengths))

    def restored(self, vectors: jax.Array) -> jax.Array:
        """The inverse of `merged`."""
        return jnp.moveaxis(vectors.reshape(self._others + self._lengths), self._last, self._chosen)

    def reduced(self, numbers: jax.Array, keepdims: bool) -> jax.Array:
        """One number for each merged vector, in the shape of a native reduction."""
        return jnp.expand_dims(numbers, self._chosen) if keepdims else numbers


def masked(array: jax.Array, where: Any, fill: float) -> jax.Array:
    """A dropped entry gets the gradient 0, whatever it holds."""
    return array if where is None else jnp.where(where, array, fill)
