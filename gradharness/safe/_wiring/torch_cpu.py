"""Runs a program on large plain CPU tensors, faster than `torch_steps` and to the same effect.

On the CPU, `where` and whatever gives booleans are not vectorised, and cost up to twenty products.
So conditions are kept as floats, 0 or 1, and the backward kernels of activations choose by them.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gradharness.safe._graph.node import REDUCTIONS
from gradharness.safe._graph.schedule import Schedule
from gradharness.safe._wiring import torch_steps

# Below this many numbers, the count of calls matters more than their speed.
_WORTHWHILE = 2048

_aten = torch.ops.aten


def _kept(mask: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return _aten.threshold_backward.grad_input(x, mask, 0.5, grad_input=out)


def _dropped(mask: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return _aten.hardtanh_backward.grad_input(x, mask, -1, 0.5, grad_input=out)


def _where(mask: Tensor, chosen: Tensor, other: Tensor, out: Tensor) -> Tensor:
    # Joined as bits, since a sum would lose the sign of a zero.
    bits = torch.int32 if out.dtype == torch.float32 else torch.int64
    mask = mask.expand_as(out)
    rest = _dropped(mask, other, torch.empty_like(out))
    _kept(mask, chosen, out).view(bits).bitwise_or_(rest.view(bits))
    return out


def _times(change: Tensor, slope: Tensor, out: Tensor) -> Tensor:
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
    "times": _times,
    "fmod": _fmod,
    "scaled_fmod": lambda x, y, scale: _fmod(x, y).mul_(scale),
}
_WITHOUT_OUT = REDUCTIONS | {"fmod", "scaled_fmod", "position"}


def applies(inputs: Sequence[Tensor]) -> bool:
    return any(x.numel() >= _WORTHWHILE for x in inputs) and all(map(_is_plain, inputs))


def _is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and not torch._is_functional_tensor(tensor)
    )


def run(plan: Schedule, inputs: Sequence[Tensor], shape: Sequence[int]) -> list[Tensor]:
    last_use = {i: place for place, step in plan.steps.items() for i in step.operands}
    constants = {i: repr(s.detail) for i, s in plan.steps.items() if s.op == "constant"}
    values: dict[int, Tensor] = {}
    spare: list[Tensor] = []  # memory that was written before is both mapped and cached

    def memory_for(operands: Sequence[Tensor]) -> Tensor:
        size = torch_steps.broadcast_shape(operands)
        for index in reversed(range(len(spare))):
            if spare[index].shape == size:
                return spare.pop(index)
        like = next((x for x in operands if x.shape == size), None)
        return inputs[0].new_empty(size) if like is None else torch.empty_like(like)

    for place, step in plan.steps.items():
        operands = [values[i] for i in step.operands]
        for i in sorted(set(step.operands)):
            if last_use[i] == place and i not in plan.outputs:
                dead = values.pop(i)
                if plan.steps[i].op not in ("input", "spread"):
                    spare.append(dead)
        branches = [constants.get(i) for i in step.operands[1:]] if step.op == "where" else []
        if step.op == "input":
            value = inputs[step.detail]
        elif step.op == "constant":
            value = inputs[0].new_full((), step.detail)
        elif step.op == "spread":
            value = operands[0].clone().expand(shape)
        elif step.op in _WITHOUT_OUT:
            value = PRIMITIVES[step.op](*operands)
        elif branches[:1] == ["0.0"]:
            value = _dropped(operands[0], operands[2], memory_for(operands))
        elif branches[1:] == ["0.0"]:
            value = _kept(operands[0], operands[1], memory_for(operands))
        else:
            value = PRIMITIVES[step.op](*operands, out=memory_for(operands))
        values[place] = value
    return [values[place] for place in plan.outputs]
