"""`jax.nn`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.nn as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._call import NATIVE as _NATIVE
from gradharness.dropin.jax._twins import activations as _activations
from gradharness.dropin.jax._twins import attention as _attention
from gradharness.dropin.jax._twins import moments as _moments
from gradharness.dropin.jax._twins import softmax as _softmax
from gradharness.dropin.jax._twins.elementwise import plain as _plain
from gradharness.safe import jax as _safe

_TWINS = {
    "relu": _NATIVE,
    "relu6": _NATIVE,
    "leaky_relu": _NATIVE,
    "elu": _NATIVE,
    "selu": _NATIVE,
    "gelu": _activations.gelu,
    "silu": _plain(_safe.silu),
    "swish": _plain(_safe.silu),
    "mish": _plain(_safe.mish),
    "sigmoid": _plain(_safe.sigmoid),
    "log_sigmoid": _plain(_safe.log_sigmoid),
    "softplus": _plain(_safe.softplus),
    "soft_sign": _plain(_safe.softsign),
    "tanh": _plain(_safe.tanh),
    "hard_tanh": _NATIVE,
    "hard_sigmoid": _NATIVE,
    "hard_swish": _NATIVE,
    "hard_silu": _NATIVE,
    "log1mexp": _activations.log1mexp,
    "logsumexp": _softmax.logsumexp,
    "softmax": _softmax.softmax,
    "log_softmax": _softmax.log_softmax,
    "standardize": _moments.standardize,
    "dot_product_attention": _attention.dot_product_attention,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
