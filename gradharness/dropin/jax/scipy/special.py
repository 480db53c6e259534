"""`jax.scipy.special`, with safe gradients. A name that is not in `__all__` is JAX's own."""

import jax.scipy.special as _native

from gradharness.dropin.jax import _mirror
from gradharness.dropin.jax._twins import softmax as _softmax
from gradharness.dropin.jax._twins import special as _special
from gradharness.dropin.jax._twins.elementwise import plain as _plain
from gradharness.safe import jax as _safe

_TWINS = {
    "xlogy": _plain(_safe.xlogy),
    "xlog1py": _plain(_safe.xlog1py),
    "entr": _special.entr,
    "rel_entr": _special.rel_entr,
    "logit": _plain(_safe.logit),
    "expit": _plain(_safe.sigmoid),
    "erf": _plain(_safe.erf),
    "erfc": _plain(_safe.erfc),
    "erfcx": _plain(_safe.erfcx),
    "erfinv": _plain(_safe.erfinv),
    "ndtr": _plain(_safe.ndtr),
    "ndtri": _plain(_safe.ndtri),
    "log_ndtr": _special.log_ndtr,
    "gammaln": _plain(_safe.lgamma),
    "digamma": _special.digamma,
    "polygamma": _special.polygamma,
    "betaln": _special.betaln,
    "gammainc": _special.gammainc,
    "gammaincc": _special.gammaincc,
    "betainc": _special.betainc,
    "i0": _plain(_safe.i0),
    "i0e": _plain(_safe.i0e),
    "i1": _plain(_safe.i1),
    "i1e": _plain(_safe.i1e),
    "logsumexp": _softmax.logsumexp,
    "softmax": _softmax.scipy_softmax,
    "log_softmax": _softmax.scipy_log_softmax,
}

__all__ = _mirror.publish(__name__, _native, _TWINS)
__getattr__, __dir__ = _mirror.forward(__name__, _native)
