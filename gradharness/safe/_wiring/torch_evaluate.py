"""The values of a program on tensors, by the way of running it that suits them."""

from collections.abc import Callable, Container, Sequence

import torch
from torch import Tensor

from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._graph.schedule import Schedule, schedule
from gradharness.safe._wiring import torch_cpu, torch_cpu_kernels, torch_steps

# Each way to run a program: the primitives that it has, and what runs the steps.
_WAYS: dict[str, tuple[Container[str], Callable[..., list[Tensor]]]] = {
    "eager": (torch_steps.PRIMITIVES, torch_steps.run),
    "traced": (torch_steps.TRACED_PRIMITIVES, torch_steps.run),
    "cpu": (torch_cpu_kernels.PRIMITIVES, torch_cpu.run),
}


def plan(program: SafeProgram, known: tuple[SafeNode, ...], way: str) -> Schedule:
    key = (way, bool(known))
    if key not in program.memo:
        program.memo[key] = schedule((*program.inputs, *known), program.outputs, _WAYS[way][0])
    return program.memo[key]


def evaluate(
    program: SafeProgram, inputs: Sequence[Tensor], known: tuple[SafeNode, ...] = ()
) -> tuple[Tensor, ...]:
    """After the program's own inputs come the values of the `known` nodes."""
    if torch_steps.is_traced():
        way, shape = "traced", torch_steps.broadcast_shape(inputs)
    else:
        way, shape = "cpu" if torch_cpu.applies(inputs) else "eager", _concrete_shape(inputs)
    outputs = _WAYS[way][1](plan(program, known, way), inputs, shape)
    taken = set(map(id, inputs))
    results = []
    for node, result in zip(program.outputs, outputs, strict=True):
        wanted = output_shape(program, node, shape)
        if result.shape != wanted:
            result = result.expand(wanted)
        if way != "traced" and not program.has_vectors and result.stride() != inputs[0].stride():
            result = _laid_out_as_an_input(result, inputs)
        # The caller may write to an output, so it must own its memory.
        if id(result) in taken or result._is_view():
            result = result.clone()
        taken.add(id(result))
        results.append(result)
    return tuple(results)


def _laid_out_as_an_input(result: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """As in torch, the first whole input decides, and not the order of a formula's steps."""
    whole = (x for x in inputs if x.shape == result.shape and 0 not in x.stride())
    if (like := next(whole, None)) is None or not all(map(torch_cpu.is_plain, (like, result))):
        return result
    laid_out = torch.empty_like(like)
    return result if laid_out.stride() == result.stride() else laid_out.copy_(result)


def output_shape(program: SafeProgram, output: SafeNode, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`shape` is that of the inputs, broadcast."""
    return (*shape[:-1], 1) if program.has_vectors and not output.is_vector else shape


def _concrete_shape(inputs: Sequence[Tensor]) -> tuple[int, ...]:
    """Not for symbolic shapes: comparing two would tie them together."""
    shape = inputs[0].shape
    for tensor in inputs[1:]:
        if tensor.shape != shape:
            return torch_steps.broadcast_shape(inputs)
    return shape
