"""The product over any axes."""

from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._axes import Axes, masked
from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.safe import jax as safe


@twin()
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> jax.Array:
    x = masked(widened(a, dtype), where, 1)
    axes = Axes(x.shape, axis)
    factors = axes.merged(x)
    if initial is not None:
        # As one more factor, it may bring a product back into range.
        first = jnp.full((*factors.shape[:-1], 1), initial, x.dtype)
        factors = jnp.concatenate([first, factors], -1)
    return axes.reduced(safe.prod(factors), keepdims)


@twin()
def reduce_prod(operand: Any, axes: tuple[int, ...]) -> Any:
    return prod.compute(operand, axes)
