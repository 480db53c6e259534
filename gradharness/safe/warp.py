"""Warp functions whose gradients are right at the edges, for floats and for jets."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import warp as _wp

from gradharness.safe._formulas import ops_for as _ops_for
from gradharness.safe._wiring.warp_function import SafeFunction as _SafeFunction

# These are strict in every mode and dtype as they are.
_NATIVE: dict[str, _wp.Function] = {}

_OPS = {name: _NATIVE.get(name) or _SafeFunction(op) for name, op in _ops_for("warp").items()}
__all__ = list(_OPS)
globals().update(_OPS)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _wp.Function: ...
