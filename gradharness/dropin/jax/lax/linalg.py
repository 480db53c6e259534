"""`jax.lax.linalg`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.lax.linalg as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._twins import matrices as _matrices

_TWINS = {
    "cholesky": _matrices.cholesky,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
