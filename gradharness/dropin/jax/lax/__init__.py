"""`jax.lax`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.lax as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._call import NATIVE as _NATIVE
from gradharness.dropin.jax._twins import elementwise as _elementwise
from gradharness.dropin.jax._twins import reductions as _reductions
from gradharness.dropin.jax._twins import scans as _scans
from gradharness.dropin.jax._twins import special as _special
from gradharness.dropin.jax._twins.elementwise import plain as _plain
from gradharness.dropin.jax.lax import linalg as linalg
from gradharness.safe import jax as _safe

_TWINS = {
    # Powers
    "sqrt": _elementwise.sqrt,
    "rsqrt": _plain(_safe.rsqrt),
    "cbrt": _elementwise.cbrt,
    "reciprocal": _plain(_safe.reciprocal),
    "square": _plain(_safe.square),
    "div": _elementwise.divide,
    "pow": _elementwise.power,
    "rem": _plain(_safe.fmod),
    # Exponentials
    "exp": _elementwise.exp,
    "exp2": _plain(_safe.exp2),
    "expm1": _plain(_safe.expm1),
    "log": _elementwise.log,
    "log1p": _plain(_safe.log1p),
    "logistic": _plain(_safe.sigmoid),
    # Trigonometric
    "sin": _NATIVE,
    "cos": _NATIVE,
    "tan": _plain(_safe.tan),
    "asin": _plain(_safe.asin),
    "acos": _plain(_safe.acos),
    "atan": _plain(_safe.atan),
    "atan2": _plain(_safe.atan2),
    "sinh": _plain(_safe.sinh),
    "cosh": _plain(_safe.cosh),
    "tanh": _plain(_safe.tanh),
    "asinh": _plain(_safe.asinh),
    "acosh": _plain(_safe.acosh),
    "atanh": _plain(_safe.atanh),
    # Kinks and jumps
    "abs": _elementwise.absolute,
    "max": _NATIVE,
    "min": _NATIVE,
    "clamp": _NATIVE,
    "sign": _elementwise.sign,
    "floor": _NATIVE,
    # Special functions
    "erf": _plain(_safe.erf),
    "erfc": _plain(_safe.erfc),
    "erf_inv": _plain(_safe.erfinv),
    "lgamma": _plain(_safe.lgamma),
    "digamma": _special.digamma,
    "polygamma": _special.polygamma,
    "igamma": _special.gammainc,
    "igammac": _special.gammaincc,
    "betainc": _special.betainc,
    "bessel_i0e": _plain(_safe.i0e),
    "bessel_i1e": _plain(_safe.i1e),
    # Reductions
    "reduce_max": _NATIVE,
    "reduce_prod": _reductions.reduce_prod,
    "cumprod": _scans.lax_cumprod,
    "cumlogsumexp": _scans.cumlogsumexp,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
