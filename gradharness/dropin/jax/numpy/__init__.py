"""`jax.numpy`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.numpy as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._call import NATIVE as _NATIVE
from gradharness.dropin.jax._twins import activations as _activations
from gradharness.dropin.jax._twins import elementwise as _elementwise
from gradharness.dropin.jax._twins import moments as _moments
from gradharness.dropin.jax._twins import reductions as _reductions
from gradharness.dropin.jax._twins import scans as _scans
from gradharness.dropin.jax._twins import softmax as _softmax
from gradharness.dropin.jax._twins.elementwise import plain as _plain
from gradharness.dropin.jax.numpy import linalg as linalg
from gradharness.safe import jax as _safe

_TWINS = {
    # Powers
    "sqrt": _elementwise.sqrt,
    "cbrt": _elementwise.cbrt,
    "reciprocal": _plain(_safe.reciprocal),
    "square": _plain(_safe.square),
    "divide": _elementwise.divide,
    "true_divide": _elementwise.divide,
    "power": _elementwise.power,
    "pow": _elementwise.power,
    "float_power": _elementwise.float_power,
    "hypot": _elementwise.hypot,
    "fmod": _plain(_safe.fmod),
    "remainder": _plain(_safe.remainder),
    "mod": _plain(_safe.remainder),
    "ldexp": _elementwise.ldexp,
    # Exponentials
    "exp": _elementwise.exp,
    "exp2": _plain(_safe.exp2),
    "expm1": _plain(_safe.expm1),
    "log": _elementwise.log,
    "log2": _plain(_safe.log2),
    "log10": _plain(_safe.log10),
    "log1p": _plain(_safe.log1p),
    "logaddexp": _softmax.logaddexp,
    # Trigonometric and special
    "sin": _NATIVE,
    "cos": _NATIVE,
    "tan": _plain(_safe.tan),
    "asin": _plain(_safe.asin),
    "arcsin": _plain(_safe.asin),
    "acos": _plain(_safe.acos),
    "arccos": _plain(_safe.acos),
    "atan": _plain(_safe.atan),
    "arctan": _plain(_safe.atan),
    "atan2": _plain(_safe.atan2),
    "arctan2": _plain(_safe.atan2),
    "angle": _elementwise.angle,
    "sinc": _plain(_safe.sinc),
    "sinh": _plain(_safe.sinh),
    "cosh": _plain(_safe.cosh),
    "tanh": _plain(_safe.tanh),
    "asinh": _plain(_safe.asinh),
    "arcsinh": _plain(_safe.asinh),
    "acosh": _plain(_safe.acosh),
    "arccosh": _plain(_safe.acosh),
    "atanh": _plain(_safe.atanh),
    "arctanh": _plain(_safe.atanh),
    "i0": _plain(_safe.i0),
    # Kinks and jumps
    "absolute": _elementwise.absolute,
    "abs": _elementwise.absolute,
    "fabs": _elementwise.absolute,
    "maximum": _NATIVE,
    "minimum": _NATIVE,
    "clip": _activations.clip,
    "sign": _elementwise.sign,
    "floor": _NATIVE,
    "copysign": _NATIVE,
    # Reductions
    "amax": _NATIVE,
    "max": _NATIVE,
    "prod": _reductions.prod,
    "var": _moments.var,
    "std": _moments.std,
    "cumprod": _scans.cumprod,
    "cumulative_prod": _scans.cumulative_prod,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
