"""Keeps torch's dtypes, and its values at infinities and outside a domain."""

import torch
from torch import Tensor


def agreeing(result: Tensor, native: Tensor, *inputs: Tensor) -> Tensor:
    """`result`, but torch's value where the two differ, and it is NaN or an input is not finite."""
    is_regular = result.isnan().logical_not()
    for tensor in inputs:
        is_regular = is_regular & tensor.isfinite()
    if result.is_complex():
        parts = torch.view_as_real(result), torch.view_as_real(native)
        return torch.view_as_complex(_chosen(is_regular[..., None], *parts))
    return _chosen(is_regular, result, native)


def _chosen(is_regular: Tensor, result: Tensor, native: Tensor) -> Tensor:
    is_same = (result == native) | (result.isnan() & native.isnan())
    return torch.where(is_regular | is_same, result, native)


def nan_where_infinite(result: Tensor, x: Tensor) -> Tensor:
    """Cheaper than `agreeing`, for ops that run in every layer. The gradient is untouched."""
    # Where x is finite this subtracts +0, which keeps even the sign of a zero.
    x = x.detach()
    return result - (x - x)


def result_dtype(x: Tensor | complex, y: Tensor | complex) -> torch.dtype:
    """`torch.result_type`, which torch.compile cannot trace. One of the two must be a tensor."""
    a, b = (z.new_empty((0,) if z.dim() else ()) if isinstance(z, Tensor) else z for z in (x, y))
    product: Tensor = a * b
    return product.dtype


def widened(x: Tensor) -> Tensor:
    """In float32 at least, so that an op of several steps rounds only once."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
