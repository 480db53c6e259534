"""A program as an autograd function, whose derivatives are programs again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import unwrap_if_dead
from torch.autograd import forward_ad
from torch.utils.weak import TensorWeakRef

from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._wiring import torch_operator, torch_steps
from gradharness.safe._wiring.torch_evaluate import evaluate, plan
from gradharness.safe._wiring.torch_recipes import derive
from gradharness.safe._wiring.torch_recording import (
    is_recorded,
    is_recorded_above_autograd,
    is_recorded_below_autograd,
)


def _values(program: SafeProgram, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if is_recorded_below_autograd():
        return torch_operator.call_below_autograd(program, inputs)
    return evaluate(program, inputs)


def is_watched() -> bool:
    """Whether anything but reverse mode may differentiate what is computed now."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _reuses_outputs(program: SafeProgram) -> bool:
    """Whether the gradient is quicker to compute from the outputs."""
    if "reuses" not in program.memo:
        every_output = tuple(range(len(program.outputs)))
        gradient = program.reverse(tuple(range(len(program.inputs))), every_output)
        steps = plan(gradient, program.outputs, "eager").steps.values()
        first = len(gradient.inputs)
        program.memo["reuses"] = any(s.op == "input" and s.detail >= first for s in steps)
    return program.memo["reuses"]


def _intact(outputs: Sequence[tuple[TensorWeakRef, int]]) -> list[Tensor]:
    """All of them, if none was freed or written to. Saving them would forbid both."""
    found = [(reference(), version) for reference, version in outputs]
    is_intact = all(y is not None and y._version == version for y, version in found)
    return [y for y, _ in found] if is_intact else []


def _present(tensors: Sequence[Any]) -> tuple[int, ...]:
    return tuple([i for i, tensor in enumerate(tensors) if tensor is not None])


class SafeOp(torch.autograd.Function):
    @staticmethod
    def forward(program: SafeProgram, *inputs: Tensor) -> tuple[Tensor, ...]:
        return _values(program, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.program, *tensors = inputs
        ctx.outputs = []
        ctx.set_materialize_grads(False)
        if is_watched():
            ctx.save_for_forward(*tensors)
        elif _reuses_outputs(ctx.program) and not torch_steps.is_traced():
            ctx.outputs = [(TensorWeakRef(y), y._version) for y in output]
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        program, saved = ctx.program, ctx.saved_tensors
        count = len(program.inputs)
        wanted = tuple([i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed])
        given = _present(cotangents)
        gradient = derive(program, "reverse", wanted, given)
        inputs = [*saved, *[cotangents[j] for j in given]]
        if torch.is_grad_enabled() or is_watched() or is_recorded():
            results = call(gradient, inputs)
        else:
            outputs = _intact(ctx.outputs)
            results = evaluate(gradient, [*inputs, *outputs], program.outputs if outputs else ())
        by_input = dict(zip(wanted, results, strict=True))
        return None, *map(by_input.get, range(count))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Tensor, ...]:
        moving = _present(tangents)
        inputs = [*ctx.saved_tensors, *(tangents[i] for i in moving)]
        return call(derive(ctx.program, "forward", moving), inputs)

    @staticmethod
    def vmap(
        _: Any, in_dims: tuple[int | None, ...], program: SafeProgram, *inputs: Tensor
    ) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
        """A program broadcasts, so the batch is one more axis in front of all others."""
        pairs = list(zip(inputs, in_dims[1:], strict=True))
        rank = max(x.dim() + 1 if axis is None else x.dim() for x, axis in pairs)
        batched = [x if axis is None else _batch_first(x, axis, rank) for x, axis in pairs]
        return call(program, batched), (0,) * len(program.outputs)


def _batch_first(tensor: Tensor, axis: int, rank: int) -> Tensor:
    tensor = tensor.movedim(axis, 0)
    while tensor.dim() < rank:
        tensor = tensor.unsqueeze(1)
    return tensor


def call(program: SafeProgram, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if is_recorded_above_autograd():
        return torch_operator.call(program, inputs)
    if is_watched():
        return SafeOp.apply(program, *inputs)
    if torch.is_grad_enabled() and any(x.requires_grad for x in inputs):
        # This is SafeOp.apply without its slow search of forward's signature for defaults.
        return super(torch.autograd.Function, SafeOp).apply(program, *map(unwrap_if_dead, inputs))
    return _values(program, inputs)


# `call` is looked up each time, since the harness's tracer replaces it.
torch_operator.differentiate_by(lambda program, inputs: call(program, inputs))
