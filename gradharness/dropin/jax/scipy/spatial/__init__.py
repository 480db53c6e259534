"""`jax.scipy.spatial`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.scipy.spatial as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax.scipy.spatial import transform

__all__ = ["transform"]
__getattr__, __dir__ = _mirror.forward(__name__, _native)
