"""Activations and clipping."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.safe import jax as safe


@twin()
def clip(arr: Any, /, min: Any = None, max: Any = None) -> Any:
    """It is JAX's, but between equal bounds, where JAX passes some of the gradient on."""
    if min is None or max is None:
        return NotImplemented
    x, lo, hi = floats(arr, min, max)
    return jnp.clip(jnp.where(lo == hi, stop_gradient(x), x), lo, hi)


@twin()
def gelu(x: Any, approximate: bool = True) -> jax.Array:
    return (safe.gelu_tanh if approximate else safe.gelu)(widened(x))


@twin()
def log1mexp(x: Any) -> jax.Array:
    """JAX's is log(1 - exp(-x))."""
    return safe.log1mexp(-widened(x))
