"""Drop-in JAX ops whose gradients are right at the edges."""

from collections.abc import Callable as _Callable

import jax as _jax

from gradharness.safe._formulas import ops_for as _ops_for
from gradharness.safe._wiring.compositions import compositions as _compositions
from gradharness.safe._wiring.jax_arrays import JAX as _JAX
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


_OPS = {
    name: _NATIVE.get(name) or _define(op, __name__, _call, "axis", "keepdims")
    for name, op in _ops_for("jax").items()
}
_OPS |= _compositions(dict(_OPS), _JAX, __name__, _jax.jit)
__all__ = list(_OPS)
globals().update(_OPS)


def __getattr__(name: str) -> _Callable[..., _jax.Array]:
    """This also tells a type checker what the ops are."""
    raise AttributeError(f"{__name__} has no op {name!r}")
