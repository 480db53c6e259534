"""JAX's values at points that a safe op does not cover.

The op that is not chosen gets 1 for its arguments, so that no NaN leaks into a gradient.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Op = Callable[..., jax.Array]


def value_at(points: jax.Array, value: Any, op: Op, *args: jax.Array) -> jax.Array:
    """`op(*args)`, but at these points the given value, with the gradient 0."""
    elsewhere = op(*(jnp.where(points, 1, x) for x in args))
    return jnp.where(points, jax.lax.stop_gradient(value), elsewhere)


def native_at(points: jax.Array, native: Op, op: Op, *args: jax.Array) -> jax.Array:
    """`op(*args)`, but at these points the native op, with its own gradient."""
    there = native(*(jnp.where(points, x, 1) for x in args))
    elsewhere = op(*(jnp.where(points, 1, x) for x in args))
    return jnp.where(points, there, elsewhere)
