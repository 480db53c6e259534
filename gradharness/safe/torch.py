"""Drop-in torch ops whose gradients are right at the edges."""

from collections.abc import Callable as _Callable

import torch as _torch

from gradharness.safe._formulas import ops_for as _ops_for
from gradharness.safe._hooks import reaching_into as _reaching_into
from gradharness.safe._wiring.compositions import compositions as _compositions
from gradharness.safe._wiring.signatures import define as _define

with _reaching_into("torch"):
    from gradharness.safe._wiring.torch_arrays import TORCH as _TORCH
    from gradharness.safe._wiring.torch_call import call as _call
    from gradharness.safe._wiring.torch_cdist import quickened as _quickened
    from gradharness.safe._wiring.torch_probes import prove_hooks as _prove_hooks
    from gradharness.safe._wiring.torch_script import refuse_scripting as _refuse_scripting

_prove_hooks()

# These are strict in every mode and dtype as they are.
_NATIVE: dict[str, _Callable[..., _torch.Tensor]] = {
    "abs": _torch.abs,
    "cos": _torch.cos,
    "floor": _torch.floor,
    "relu": _torch.relu,
    "relu6": _torch.nn.functional.relu6,
    "sign": _torch.sign,
    "sin": _torch.sin,
}

_OPS = {
    name: _NATIVE.get(name) or _define(op, __name__, _call, "dim", "keepdim")
    for name, op in _ops_for("torch").items()
}
_OPS |= _compositions(dict(_OPS), _TORCH, __name__)
_OPS["cdist"] = _quickened(_OPS["cdist"], _OPS["distance"])
for _name in _OPS.keys() - _NATIVE.keys():
    _refuse_scripting(_OPS[_name])
__all__ = list(_OPS)
globals().update(_OPS)


def __getattr__(name: str) -> _Callable[..., _torch.Tensor]:
    """This also tells a type checker what the ops are."""
    raise AttributeError(f"{__name__} has no op {name!r}")
