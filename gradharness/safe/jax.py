"""Drop-in JAX ops whose gradients are right at the edges."""

from collections.abc import Callable as _Callable

import jax as _jax

from gradharness.safe._formulas import ops_for as _ops_for
from gradharness.safe._wiring.compositions import compositions as _compositions
from gradharness.safe._wiring.jax_call import call as _call
from gradharness.safe._wiring.signatures import define as _define

# These are strict in every mode and dtype as they are.
_NATIVE: dict[str, _Callable[..., _jax.Array]] = {
    "cos": _jax.numpy.cos,
    "floor": _jax.numpy.floor,
    "maximum": _jax.numpy.maximum,
    "minimum": _jax.numpy.minimum,
    "relu": _jax.nn.relu,
    "relu6": _jax.nn.relu6,
    "sign": _jax.numpy.sign,
    "sin": _jax.numpy.sin,
}


def _where(condition: _jax.Array, x: _jax.Array, y: _jax.Array | float) -> _jax.Array:
    """Under x64, a bare number would enter the compiled program as a float64."""
    return _jax.numpy.where(condition, x, _jax.numpy.asarray(y, _jax.numpy.result_type(x, y)))


_OPS = {
    name: _NATIVE.get(name) or _define(op, __name__, _call, "axis", "keepdims")
    for name, op in _ops_for("jax").items()
}
_OPS |= _compositions(
    _OPS, _where, _jax.numpy.stack, lambda v: _jax.numpy.tri(v.shape[-1], dtype=bool), __name__
)
__all__ = list(_OPS)
globals().update(_OPS)


def __getattr__(name: str) -> _Callable[..., _jax.Array]:
    """This also tells a type checker what the ops are."""
    raise AttributeError(f"{__name__} has no op {name!r}")
