"""From what a caller passes to the inputs of a program, and from its outputs to one tensor."""

from collections.abc import Sequence
from functools import reduce
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradharness.safe._graph.node import precision_for
from gradharness.safe._graph.registry import ARRAY, COMPLEX, OPS, Op, trace
from gradharness.safe._wiring import torch_autograd
from gradharness.safe._wiring.signatures import check_axis, checked_size


def call(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    if torch.compiler.is_compiling():
        from gradharness.safe._wiring import torch_dynamo  # noqa: F401
    if any(isinstance(arg, Tensor) and arg.layout == torch.jagged for arg in args):
        return _call_jagged(name, args, params, dim, keepdim)
    return call_dense(name, args, params, dim, keepdim)


def call_dense(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    op = OPS[name]
    check_axis(op, dim)
    if COMPLEX in op.args.values():
        args = [_parts(op, arg) for arg in args]
    tensors = _tensors_among(op, args, params)
    dtype = _result_dtype(op, [arg for arg in args if isinstance(arg, Tensor)])
    working = torch.float64 if dtype == torch.float64 else torch.float32
    # A tensor of no axes on the CPU may join tensors of any device.
    device = max(tensors, key=lambda tensor: (tensor.dim() > 0, not tensor.is_cpu)).device

    def prepared(value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return torch.ones((), dtype=working, device=device) * value
        if value.dim() == 0 and value.device != device:
            return value.to(device, working, non_blocking=True)
        return value if value.dtype == working else value.to(working)

    inputs: list[Tensor] = []
    arrays = [*map(prepared, args)]
    size = checked_size(op, [tuple(array.shape) for array in arrays])
    for arg_name, array in zip(op.args, arrays, strict=True):
        axes = len(op.shape_of(arg_name, size))
        inputs += array.flatten(-axes).unbind(-1) if axes else [array]
    if op.takes_any_length:
        inputs = list(torch.broadcast_tensors(*inputs)) if inputs[1:] else inputs
        inputs = inputs if dim == -1 else [vector.movedim(dim, -1) for vector in inputs]
    inputs += [prepared(value) for value in params if isinstance(value, Tensor)]
    values = tuple(ARRAY if isinstance(value, Tensor) else float(value) for value in params)
    program, shape = trace(op, precision_for(str(dtype).removeprefix("torch.")), values, size)

    outputs = torch_autograd.call(program, inputs)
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


def _parts(op: Op, z: Any) -> Tensor:
    if not isinstance(z, Tensor) or not z.is_complex():
        raise TypeError(f"{op.name} takes complex tensors")
    return torch.view_as_real(z.resolve_conj())


def _tensors_among(op: Op, args: Sequence[Any], params: Sequence[Any]) -> list[Tensor]:
    for name, value in zip([*op.args, *op.params], [*args, *params], strict=True):
        if not isinstance(value, Tensor | Real | torch.SymFloat | torch.SymInt):
            kind = type(value).__name__
            raise TypeError(f"{op.name}: {name} must be a tensor or a number, not {kind}")
        if name in op.params and isinstance(value, Tensor) and _is_differentiated(value):
            raise TypeError(f"{op.name}: the parameter {name} has no gradient, so detach it")
    if not any(isinstance(arg, Tensor) for arg in args):
        raise TypeError(f"{op.name}: {' or '.join(op.args)} must be a tensor")
    return [value for value in (*args, *params) if isinstance(value, Tensor)]


def _is_differentiated(tensor: Tensor) -> bool:
    in_reverse = tensor.requires_grad and torch.is_grad_enabled()
    return in_reverse or forward_ad.unpack_dual(tensor).tangent is not None


def _result_dtype(op: Op, tensors: Sequence[Tensor]) -> torch.dtype:
    if any(tensor.is_complex() for tensor in tensors):
        raise TypeError(f"{op.name} takes real numbers, not complex ones")
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    deciding = [tensor for tensor in floats if tensor.dim()] or floats
    dtypes = [tensor.dtype for tensor in deciding] or [torch.get_default_dtype()]
    return reduce(torch.promote_types, dtypes)


def _call_jagged(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    nested = next(arg for arg in args if isinstance(arg, Tensor) and arg.is_nested)
    if len(args) > 1:
        # Multiplying leaves it to torch to broadcast, and to refuse structures that differ.
        ones = torch.ones_like(nested)
        args = [ones * arg if isinstance(arg, Tensor) else arg for arg in args]
        nested = next(arg for arg in args if isinstance(arg, Tensor))
    ragged = nested._ragged_idx
    if any(OPS[name].args.values()) and dim % nested.dim() <= ragged:
        raise ValueError(f"{name}: the vectors must lie on an axis after the jagged one")
    flat = [arg.values() if isinstance(arg, Tensor) else arg for arg in args]
    values = call_dense(name, flat, params, dim - 1 if dim > 0 else dim, keepdim)
    return torch.nested.nested_tensor_from_jagged(
        values,
        nested.offsets(),
        nested.lengths(),
        jagged_dim=ragged,
        min_seqlen=nested._maybe_min_seqlen,
        max_seqlen=nested._maybe_max_seqlen,
    )
