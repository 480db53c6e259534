"""JAX, with a safe op at each path that has one. Every other name is JAX's own."""

import jax as _jax

from gradharness.dropin.jax import lax, nn, numpy, scipy
from gradharness.dropin.jax._mirror import forward as _forward
from gradharness.dropin.jax._protect import protect as protect

__all__ = ["lax", "nn", "numpy", "scipy"]
__getattr__, __dir__ = _forward(__name__, _jax)
