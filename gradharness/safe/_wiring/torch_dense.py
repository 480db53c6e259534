"""From what a caller passes to the inputs of a program, and from its outputs to one tensor."""

from typing import Any

import torch
from torch import Tensor

from gradharness.safe._graph.registry import ARRAY, COMPLEX, OPS, OpDefinition, trace
from gradharness.safe._wiring import torch_autograd
from gradharness.safe._wiring.signatures import check_axis, checked_size
from gradharness.safe._wiring.torch_arguments import (
    HALVES,
    PRECISIONS,
    result_dtype,
    tensors_among,
    working_dtype,
)
from gradharness.safe._wiring.torch_recording import is_recorded
from gradharness.safe._wiring.torch_script import plain_shapes

_PLAIN_NUMBERS = {float, int}


def call_dense(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    op = OPS[name]
    check_axis(op, dim)
    if COMPLEX in op.args.values():
        args = [_parts(op, arg) for arg in args]
    values: tuple[float | str, ...]
    if (like := _common_tensor(args, params)) is not None:
        dtype, extra, values = like.dtype, [], tuple(map(float, params))
        args = [x if isinstance(x, Tensor) else _as_tensor(x, dtype, like.device) for x in args]
    else:
        dtype, args, params = _converted(op, args, params)
        extra = [value for value in params if isinstance(value, Tensor)]
        values = tuple(ARRAY if isinstance(value, Tensor) else float(value) for value in params)
    inputs, size = _taken_apart(op, args, dim) if any(op.args.values()) else (args, 0)
    working = working_dtype(dtype)
    program, shape = trace(op, HALVES.get(dtype) or PRECISIONS[working], values, size)

    outputs = torch_autograd.call(program, inputs + extra)
    if op.gives == "complex":
        return torch.complex(*outputs)
    if op.gives == "tuple":
        return tuple(output.to(dtype) for output in outputs)
    result = torch.stack(outputs, -1).unflatten(-1, shape) if shape else outputs[0]
    if op.takes_any_length and not (keepdim or program.outputs[0].is_vector):
        result = result.squeeze(-1)
    elif dim != -1:
        result = result.movedim(-1, dim)
    return result if dtype == working else result.to(dtype)


def _common_tensor(args: list[Any], params: list[Any]) -> Tensor | None:
    """One of the tensors, if the call is the usual one, which needs no checks and no promotion.

    In that call they share a working dtype and a device, and all else is a plain number.
    """
    like = None
    for arg in args:
        if not isinstance(arg, Tensor):
            if type(arg) not in _PLAIN_NUMBERS:
                return None
        elif like is None:
            like = arg
        elif arg.dtype != like.dtype or arg.device != like.device:
            return None
    is_working = like is not None and like.dtype in PRECISIONS
    return like if is_working and _PLAIN_NUMBERS.issuperset(map(type, params)) else None


def _as_tensor(number: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.ones((), dtype=dtype, device=device) * number


def _converted(
    op: OpDefinition, args: list[Any], params: list[Any]
) -> tuple[torch.dtype, list[Tensor], list[Any]]:
    """The result's dtype, and the arguments and parameters in the working dtype on one device."""
    tensors = tensors_among(op, args, params)
    dtype = result_dtype(op.name, [arg for arg in args if isinstance(arg, Tensor)])
    working = working_dtype(dtype)
    # A tensor of no axes on the CPU may join tensors of any device.
    device = max(tensors, key=lambda tensor: (tensor.dim() > 0, not tensor.is_cpu)).device

    def prepared(value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return _as_tensor(value, working, device)
        if value.dim() == 0 and value.device != device:
            return value.to(device, working, non_blocking=True)
        return value if value.dtype == working else value.to(working)

    def varies(param: Any) -> bool:
        # torch.compile builds anew when a symbolic number changes. A recorded graph cannot.
        is_symbolic = isinstance(param, (torch.SymInt, torch.SymFloat))
        return isinstance(param, Tensor) or (is_symbolic and is_recorded())

    return dtype, [*map(prepared, args)], [prepared(p) if varies(p) else p for p in params]


def _taken_apart(op: OpDefinition, arrays: list[Tensor], dim: int) -> tuple[list[Tensor], int]:
    """The inputs that vectors and matrices give a program, and the size that N stands for."""
    size = checked_size(op, plain_shapes(arrays))
    inputs: list[Tensor] = []
    for name, array in zip(op.args, arrays, strict=True):
        axes = len(op.shape_of(name, size))
        inputs += array.flatten(-axes).unbind(-1) if axes else [array]
    if op.takes_any_length:
        inputs = list(torch.broadcast_tensors(*inputs)) if inputs[1:] else inputs
        inputs = inputs if dim == -1 else [vector.movedim(dim, -1) for vector in inputs]
    return inputs, size


def _parts(op: OpDefinition, z: Any) -> Tensor:
    if not isinstance(z, Tensor) or not z.is_complex():
        raise TypeError(f"{op.name} takes complex tensors")
    return torch.view_as_real(z.resolve_conj())
