"""`jax.numpy.linalg`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.numpy.linalg as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._twins import matrices as _matrices
from gradharness.dropin.jax._twins import norms as _norms

_TWINS = {
    "norm": _norms.norm,
    "vector_norm": _norms.vector_norm,
    "matrix_norm": _norms.matrix_norm,
    "det": _matrices.det,
    "slogdet": _matrices.slogdet,
    "inv": _matrices.inv,
    "solve": _matrices.solve,
    "cholesky": _matrices.cholesky,
    "eigvalsh": _matrices.eigvalsh,
    "svdvals": _matrices.svdvals,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
