"""Activations and clipping. As in JAX, a bound or a slope that is an array has a gradient."""

from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.dropin.jax._patches import Op
from gradharness.safe import jax as safe


@twin()
def clip(arr: Any, /, min: Any = None, max: Any = None) -> Any:
    if min is None and max is None:
        return NotImplemented
    x, lo, hi = floats(arr, -jnp.inf if min is None else min, jnp.inf if max is None else max)
    result = safe.clip(x, stop_gradient(lo), stop_gradient(hi))
    # At a tie x gets no gradient, so the bound takes all of it. Of crossed bounds the upper wins.
    result = jnp.where((x <= lo) & (lo < hi), lo, result)
    return jnp.where(jnp.maximum(x, lo) >= hi, hi, result)


@twin()
def clamp(min: Any, x: Any, max: Any) -> Any:
    return clip.compute(x, min, max)


def _scaled_below_zero(op: Op, branch: Op, x: Any, factor: Any) -> jax.Array:
    """`op(x, factor)`, which is factor × branch(x) below 0."""
    if isinstance(factor, Real):
        return op(floats(x, factor)[0], float(factor))
    x, factor = floats(x, factor)
    is_below = x < 0
    below = factor * branch(jnp.where(is_below, x, 0))
    return jnp.where(is_below, below, op(x, stop_gradient(factor)))


@twin(constants={"negative_slope": Real})
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> jax.Array:
    return _scaled_below_zero(safe.leaky_relu, jnp.positive, x, negative_slope)


@twin(constants={"alpha": Real})
def elu(x: Any, alpha: Any = 1.0) -> jax.Array:
    return _scaled_below_zero(safe.elu, safe.expm1, x, alpha)


@twin()
def gelu(x: Any, approximate: bool = True) -> jax.Array:
    return (safe.gelu_tanh if approximate else safe.gelu)(widened(x))


@twin()
def log1mexp(x: Any) -> jax.Array:
    """JAX's is log(1 - exp(-x))."""
    return safe.log1mexp(-widened(x))
