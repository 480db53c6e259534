"""The primitives on large plain CPU tensors. Most write into the memory that they are given.

On the CPU, `where` and whatever gives booleans are not vectorised, and cost up to twenty products.
So conditions are kept as floats, 0 or 1, and the backward kernels of activations choose by them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from gradharness.safe._graph.node import REDUCTIONS
from gradharness.safe._wiring import torch_steps
from gradharness.safe._wiring.torch_cpu_ranges import is_plus_zero

_aten = torch.ops.aten


def _kept(mask: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return _aten.threshold_backward.grad_input(x, mask, 0.5, grad_input=out)


def _dropped(mask: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return _aten.hardtanh_backward.grad_input(x, mask, -1, 0.5, grad_input=out)


def _is_lone_plus_zero(x: Tensor) -> bool:
    return x.numel() == 1 and is_plus_zero(x.item())


def _where(mask: Tensor, chosen: Tensor, other: Tensor, out: Tensor) -> Tensor:
    mask = mask.expand_as(out)
    if _is_lone_plus_zero(chosen):
        return _dropped(mask, other, out)
    if _is_lone_plus_zero(other):
        return _kept(mask, chosen, out)
    # Joined as bits, since a sum would lose the sign of a zero.
    bits = torch.int32 if out.dtype == torch.float32 else torch.int64
    rest = _dropped(mask, other, torch.empty_like(out))
    _kept(mask, chosen, out).view(bits).bitwise_or_(rest.view(bits))
    return out


def _times(change: Tensor, slope: Tensor, out: Tensor) -> Tensor:
    if slope.sum().isfinite():
        return torch.mul(change, slope, out=out)
    out = torch.empty_like(out) if out is change else out
    return _aten.hardshrink_backward.grad_input(slope, change, 0, grad_input=out).mul_(change)


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    """The plain one is exact wherever it gives a number."""
    rest = x.fmod(y)
    return torch_steps.PRIMITIVES["fmod"](x, y) if rest.sum().isnan() else rest


PRIMITIVES: dict[str, Callable[..., Tensor]] = {
    **torch_steps.PRIMITIVES,
    "and": torch.mul,
    "or": torch.maximum,
    "not": lambda mask, out: torch.eq(mask, 0, out=out),
    "where": _where,
    "shortcut": _where,
    "logistic": torch.sigmoid,
    "times": _times,
    "fmod": _fmod,
    "scaled_fmod": lambda x, y, scale: _fmod(x, y).mul_(scale),
}
WITHOUT_OUT = REDUCTIONS | {"fmod", "scaled_fmod", "position"}
