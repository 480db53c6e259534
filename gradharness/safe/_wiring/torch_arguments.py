"""The checks on what a caller passes to an op, and the dtypes that follow from it."""

from collections.abc import Sequence
from functools import reduce
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradharness.safe._graph.node import precision_for
from gradharness.safe._graph.registry import OpDefinition

# The dtypes that ops compute in.
PRECISIONS = {torch.float32: precision_for("float32"), torch.float64: precision_for("float64")}
# These compute in float32 too, but what stands for a missing Hessian must fit them.
HALVES = {torch.float16: precision_for("float16"), torch.bfloat16: precision_for("bfloat16")}

# The check for Real is slow, so it comes last.
_ACCEPTED = (Tensor, float, int, torch.SymFloat, torch.SymInt, Real)


def tensors_among(op: OpDefinition, args: Sequence[Any], params: Sequence[Any]) -> list[Tensor]:
    for name, value in zip([*op.args, *op.params], [*args, *params], strict=True):
        if not isinstance(value, _ACCEPTED):
            kind = type(value).__name__
            raise TypeError(f"{op.name}: {name} must be a tensor or a number, not {kind}")
        if name in op.params and isinstance(value, Tensor):
            check_parameter(op.name, name, value)
    if not any(isinstance(arg, Tensor) for arg in args):
        raise TypeError(f"{op.name}: {' or '.join(op.args)} must be a tensor")
    return [value for value in (*args, *params) if isinstance(value, Tensor)]


def check_parameter(op: str, name: str, tensor: Tensor) -> None:
    in_reverse = tensor.requires_grad and torch.is_grad_enabled()
    if in_reverse or forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{op}: the parameter {name} has no gradient, so detach it")


def result_dtype(op: str, tensors: Sequence[Tensor]) -> torch.dtype:
    if any(tensor.is_complex() for tensor in tensors):
        raise TypeError(f"{op} takes real numbers, not complex ones")
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    deciding = [tensor for tensor in floats if tensor.dim()] or floats
    dtypes = [tensor.dtype for tensor in deciding] or [torch.get_default_dtype()]
    return reduce(torch.promote_types, dtypes)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype in PRECISIONS else torch.float32
