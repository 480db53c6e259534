"""Ops that work entry by entry."""

from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import Twin, twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.dropin.jax._patches import Op, native_at, value_at
from gradharness.dropin.jax._twins import complex_numbers
from gradharness.safe import jax as safe


def plain(real_op: Op, complex_op: Op | None = None) -> Twin:
    """Of an op whose arguments are those of the safe op."""

    def compute(*args: Any, accuracy: None = None) -> jax.Array:
        arrays = floats(*args)
        return (complex_op if complex_op and jnp.iscomplexobj(arrays[0]) else real_op)(*arrays)

    return Twin(compute, takes_complex=complex_op is not None, only={"accuracy": (None,)})


absolute = plain(jnp.abs, safe.complex_abs)
sign = plain(safe.sign, complex_numbers.sign)
sqrt = plain(safe.sqrt, complex_numbers.sqrt)
log = plain(safe.log, complex_numbers.log)
exp = plain(safe.exp, complex_numbers.exp)
divide = plain(safe.divide, complex_numbers.divide)
float_power = plain(safe.pow, complex_numbers.power)


@twin(takes_complex=True, constants={"x2": Integral})
def power(x1: Any, x2: Any) -> Any:
    if jnp.issubdtype(jnp.result_type(x2), jnp.inexact):
        return float_power.compute(x1, x2)
    if jnp.iscomplexobj(x1):
        return NotImplemented  # JAX multiplies, which is exact where a logarithm is not
    base = widened(x1)
    if isinstance(x2, Integral) and int(x2) == 2:
        return safe.square(base)
    return safe.pow(base, jnp.asarray(x2).astype(base.dtype))


@twin(takes_complex=True)
def angle(z: Any, deg: bool = False) -> jax.Array:
    radians = safe.complex_angle(z) if jnp.iscomplexobj(z) else safe.atan2(0.0, widened(z, float))
    return jnp.degrees(radians) if deg else radians


@twin()
def hypot(x1: Any, x2: Any) -> jax.Array:
    """An infinite side wins over a NaN, and at the origin JAX's own gradient stays if finite."""
    x, y = floats(x1, x2)
    is_decided = (jnp.isinf(x) & jnp.isnan(y)) | (jnp.isnan(x) & jnp.isinf(y))
    elsewhere = partial(value_at, is_decided, jnp.inf, safe.hypot)
    is_sound = jnp.isfinite(jax.grad(jnp.hypot)(0.0, 0.0))  # on JAX 0.10, and not on 0.12
    return native_at((x == 0) & (y == 0) & is_sound, jnp.hypot, elsewhere, x, y)


@twin(only={"accuracy": (None,)})
def cbrt(x: Any, accuracy: Any = None) -> jax.Array:
    """JAX's reads a subnormal number, which most of XLA's instructions take for 0."""
    x = widened(x)
    is_subnormal = (x == 0) & (jnp.cbrt(jax.lax.stop_gradient(x)) != 0)
    return native_at(is_subnormal, jnp.cbrt, safe.cbrt, x)


@twin()
def ldexp(x1: Any, x2: Any) -> jax.Array:
    x = widened(x1)
    exponent = jnp.asarray(x2).astype(x.dtype)
    # In two steps, since the safe op cannot span the whole range in one.
    half = jnp.trunc(exponent / 2)
    return safe.ldexp(safe.ldexp(x, half), exponent - half)
