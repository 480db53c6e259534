"""A program as an autograd function, whose derivatives are programs again."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradharness.safe._graph.node import Node
from gradharness.safe._graph.program import Program
from gradharness.safe._graph.schedule import Schedule, schedule
from gradharness.safe._wiring import torch_cpu, torch_steps

# Each way to run a program: the primitives that it has, and what runs the steps.
_WAYS: dict[str, tuple[Container[str], Callable[..., list[Tensor]]]] = {
    "eager": (torch_steps.PRIMITIVES, torch_steps.run),
    "traced": (torch_steps.TRACED_PRIMITIVES, torch_steps.run),
    "cpu": (torch_cpu.PRIMITIVES, torch_cpu.run),
}


def _plan(program: Program, known: tuple[Node, ...], way: str) -> Schedule:
    key = (way, bool(known))
    if key not in program.memo:
        program.memo[key] = schedule((*program.inputs, *known), program.outputs, _WAYS[way][0])
    return program.memo[key]


def _evaluate(
    program: Program, inputs: Sequence[Tensor], known: tuple[Node, ...] = ()
) -> tuple[Tensor, ...]:
    """After the program's own inputs come the values of the `known` nodes."""
    way = "traced" if torch_steps.is_traced() else "cpu" if torch_cpu.applies(inputs) else "eager"
    shape = torch_steps.broadcast_shape(inputs)
    outputs = _WAYS[way][1](_plan(program, known, way), inputs, shape)
    results: list[Tensor] = []
    for node, result in zip(program.outputs, outputs, strict=True):
        wanted = (*shape[:-1], 1) if program.has_vectors and not node.is_vector else shape
        if result.shape != wanted:
            result = result.expand(wanted)
        # The caller may write to an output, so it must own its memory.
        if result._is_view() or any(result is other for other in (*inputs, *results)):
            result = result.clone()
        results.append(result)
    return tuple(results)


def _is_watched() -> bool:
    """Whether anything but reverse mode may differentiate what is computed now."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _reuses_outputs(program: Program) -> bool:
    """Whether the outputs are worth saving: saved, they may not be changed in place."""
    if "reuses" not in program.memo:
        every_output = tuple(range(len(program.outputs)))
        gradient = program.reverse(tuple(range(len(program.inputs))), every_output)
        steps = _plan(gradient, program.outputs, "eager").steps.values()
        first = len(gradient.inputs)
        program.memo["reuses"] = any(s.op == "input" and s.detail >= first for s in steps)
    return program.memo["reuses"]


def _present(tensors: Sequence[Any]) -> tuple[int, ...]:
    return tuple(i for i, tensor in enumerate(tensors) if tensor is not None)


class SafeOp(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(program: Program, *inputs: Tensor) -> tuple[Tensor, ...]:
        return _evaluate(program, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.program, *tensors = inputs
        ctx.set_materialize_grads(False)
        if not _is_watched() and _reuses_outputs(ctx.program):
            tensors += output
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        program, saved = ctx.program, ctx.saved_tensors
        count = len(program.inputs)
        wanted = tuple(i for i in range(count) if ctx.needs_input_grad[i + 1])
        given = _present(cotangents)
        gradient = program.reverse(wanted, given)
        inputs = [*saved[:count], *(cotangents[j] for j in given)]
        if torch.is_grad_enabled() or _is_watched():
            results = call(gradient, inputs)
        else:
            known = program.outputs if saved[count:] else ()
            results = _evaluate(gradient, [*inputs, *saved[count:]], known)
        by_input = dict(zip(wanted, results, strict=True))
        return None, *(by_input.get(i) for i in range(count))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Tensor, ...]:
        moving = _present(tangents)
        return call(
            ctx.program.forward(moving), [*ctx.saved_tensors, *(tangents[i] for i in moving)]
        )


def call(program: Program, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if _is_watched() or (torch.is_grad_enabled() and any(x.requires_grad for x in inputs)):
        return SafeOp.apply(program, *inputs)
    return _evaluate(program, inputs)
