"""`jax.scipy.linalg`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.scipy.linalg as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._twins import matrices as _matrices

_TWINS = {
    "det": _matrices.det,
    "inv": _matrices.inv,
    "solve": _matrices.scipy_solve,
    "cholesky": _matrices.scipy_cholesky,
    "polar": _matrices.polar,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
