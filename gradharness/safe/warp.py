"""Warp functions whose gradients are right at the edges, for floats and for jets."""

import warp as _wp

from gradharness.safe._formulas import ops_for as _ops_for
from gradharness.safe._wiring.warp_function import SafeFunction as _SafeFunction

# These are strict in every mode and dtype as they are.
_NATIVE = {"cos": _wp.cos, "floor": _wp.floor, "sin": _wp.sin}

_OPS = {name: _NATIVE.get(name) or _SafeFunction(op) for name, op in _ops_for("warp").items()}
__all__ = list(_OPS)
globals().update(_OPS)


def __getattr__(name: str) -> _wp.Function:
    """This also tells a type checker what the ops are."""
    raise AttributeError(f"{__name__} has no op {name!r}")
