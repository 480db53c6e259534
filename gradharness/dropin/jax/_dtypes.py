"""From a caller's dtypes to those that a twin computes in, and back."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def floats(*values: Any) -> list[jax.Array]:
    """Rounded to their common inexact dtype, as the native op has them, and then widened.

    With at least 32 bits, a composition of safe ops rounds to half precision only once.
    """
    common = jnp.result_type(*values, float)
    working = common if common.itemsize >= 4 else jnp.float32
    return [jnp.asarray(value).astype(common).astype(working) for value in values]


def widened(value: Any, dtype: Any = None) -> jax.Array:
    """`floats` for one value, after the conversion that a `dtype=` argument asks for."""
    array = jnp.asarray(value)
    return floats(array if dtype is None else array.astype(dtype))[0]


def with_type_of(like: jax.ShapeDtypeStruct, array: jax.Array) -> jax.Array:
    if not like.weak_type:
        return lax.convert_element_type(array, like.dtype)
    # No function of JAX makes an array weak, but the primitive does.
    return lax.convert_element_type_p.bind(
        array, new_dtype=like.dtype, weak_type=True, sharding=None
    )
