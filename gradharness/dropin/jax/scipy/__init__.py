"""`jax.scipy`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.scipy as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax.scipy import linalg, spatial, special

__all__ = ["linalg", "spatial", "special"]
__getattr__, __dir__ = _mirror.forward(__name__, _native)
