"""The complex safe ops, with JAX's values at infinities and poles."""

from functools import partial, reduce

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._patches import Op, native_at, value_at
from gradharness.safe import jax as safe


def _where_finite(op: Op, native: Op, *args: jax.Array) -> jax.Array:
    is_finite = reduce(jnp.logical_and, map(jnp.isfinite, args))
    return native_at(~is_finite, native, op, *args)


sqrt = partial(_where_finite, safe.complex_sqrt, jnp.sqrt)
log = partial(_where_finite, safe.complex_log, jnp.log)
exp = partial(_where_finite, safe.complex_exp, jnp.exp)
_divide = partial(_where_finite, safe.complex_divide, jnp.divide)
_power = partial(_where_finite, safe.complex_pow, jnp.power)


def sign(z: jax.Array) -> jax.Array:
    return value_at(jnp.isnan(z), complex(jnp.nan, jnp.nan), safe.complex_sign, z)


def divide(z: jax.Array, w: jax.Array) -> jax.Array:
    return value_at(w == 0, z / w, _divide, z, w)


def power(z: jax.Array, w: jax.Array) -> jax.Array:
    """JAX takes 0 ** 0 to be 1."""
    return value_at((z == 0) & (w.real <= 0), jnp.power(z, w), _power, z, w)
