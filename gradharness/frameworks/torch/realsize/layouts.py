"""Tensors in a chosen layout, with NaN in all the memory around their entries."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradharness.realsize.numbers import Array

LAYOUTS = ("transposed", "sliced", "expanded")
_MARGIN = 64  # entries beyond the end, for a kernel that reads a little too far
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def viewed(array: Array) -> Tensor:
    """On the same memory, so nothing may write to it."""
    array = np.asarray(array)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def strides_for(shape: Sequence[int], layout: str) -> list[int]:
    strides = _dense_strides(shape)
    if layout == "contiguous" or not shape:
        return strides
    if layout == "expanded":
        return [0, *strides[1:]]
    if layout == "sliced" and prod(shape[:-1]) > 1:  # whole rows, as of one head among several
        return _dense_strides([*shape[:-1], 2 * shape[-1] + 16])
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long) < 2 or layout == "sliced":
        return [2 * stride for stride in strides]
    first, second = long[-2:]
    strides[first], strides[second] = 1, shape[first]
    return strides


def laid_out(array: Array, strides: Sequence[int], device: Any, room: int = 0) -> Tensor:
    """A copy. A kernel that takes it for a contiguous one of `room` entries stays in its memory."""
    source = viewed(array)
    extent = 1 + sum(
        (size - 1) * stride for size, stride in zip(source.shape, strides, strict=True)
    )
    is_floating = source.is_floating_point() or source.is_complex()
    memory = source.new_empty(max(extent, source.numel(), room) + _MARGIN, device=device)
    is_dense = extent == source.numel() and 0 not in strides
    memory[extent if is_dense else 0 :] = torch.nan if is_floating else 0
    # Not a view of the memory, to autograd: a function may write to its argument.
    tensor = memory.new_empty(0).set_(memory.untyped_storage(), 0, source.shape, tuple(strides))
    once = tuple(slice(None if stride else 1) for stride in strides)
    tensor[once] = source[once]
    return tensor


def fingerprint(tensor: Tensor) -> int:
    """It changes if the entries do, and costs one pass."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    plain = torch.view_as_real(plain) if plain.is_complex() else plain
    bits = plain.view(_INTEGERS[plain.element_size()])
    return (
        int(bits.sum(dtype=bits.dtype))
        if bits.element_size() > 2
        else int(bits.sum(dtype=torch.int32))
    )


class Attach(torch.autograd.Function):
    """Gives a tensor a gradient, which arrives at the anchor. Unlike a leaf, it is writable."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, holder: list[Tensor]) -> Tensor:
        ctx.set_materialize_grads(False)
        return holder.pop()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        return gradient, None


def anchor_for(tensor: Tensor) -> Tensor:
    return tensor.new_zeros(()).expand(tensor.shape).detach().requires_grad_()
