"""Runs a program on tensors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradharness.safe._graph.schedule import Schedule


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    # The vectorised fmod gives NaN where x / y overflows, so widen, or reduce by multiples of y.
    if x.dtype == torch.float32 and x.is_cpu:
        return x.double().fmod(y.double()).float()
    step = 2.0 ** (100 if x.dtype == torch.float32 else 800)
    coarse = y * step
    return x.fmod(coarse * step).fmod(coarse).fmod(y)


def _amax(v: Tensor) -> Tensor:
    return v.amax(-1, keepdim=True) if v.shape[-1] else v.sum(-1, keepdim=True)


_SAME_NAME = (
    "add sub mul div neg abs lt le gt ge eq where maximum minimum sign copysign floor sqrt pow exp "
    "exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 tanh erf erfc erfinv"
)
PRIMITIVES: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "rint": torch.round,
    "fmod": _fmod,
    "scaled_fmod": lambda x, y, scale: _fmod(x, y) * scale,  # torch flushes nothing
    "ndtri": torch.special.ndtri,
    "sum": lambda v: v.sum(-1, keepdim=True),
    "prod": lambda v: v.prod(-1, keepdim=True),
    "amax": _amax,
    "position": lambda v: torch.arange(v.shape[-1], dtype=v.dtype, device=v.device),
    "spread": lambda x: x,
}


# Inductor's expm1 on the CPU is exp(x) - 1.
TRACED_PRIMITIVES = PRIMITIVES.keys() - {"expm1"}


def is_traced() -> bool:
    """Whether the calls are being recorded, perhaps for a compiler."""
    return torch._C._len_torch_dispatch_stack() > 0 or torch.jit.is_tracing()


def broadcast_shape(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    # torch.broadcast_shapes would import sympy. Sizes that do not match fail in the arithmetic.
    shape = [1] * max(tensor.dim() for tensor in tensors)
    for tensor in tensors:
        for axis, size in enumerate(tensor.shape, -tensor.dim()):
            if size != 1:
                shape[axis] = size
    return tuple(shape)


def run(plan: Schedule, inputs: Sequence[Tensor], shape: Sequence[int]) -> list[Tensor]:
    """The outputs, of which some may not be broadcast to their full shape yet."""
    like = inputs[0]
    last_use = {i: place for place, step in plan.steps.items() for i in step.operands}
    values: dict[int, Any] = {}
    for place, step in plan.steps.items():
        if step.op == "input":
            values[place] = inputs[step.detail]
        elif step.op == "constant":
            values[place] = torch.full((), step.detail, dtype=like.dtype, device=like.device)
        else:
            value = PRIMITIVES[step.op](*(values[i] for i in step.operands))
            values[place] = value.expand(shape) if step.op == "spread" else value
        for i in step.operands:
            if last_use[i] == place and i not in plan.outputs:
                values.pop(i, None)
    return [values[place] for place in plan.outputs]
