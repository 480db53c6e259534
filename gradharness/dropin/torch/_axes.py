"""Applies a safe op, which works along the last axis, to the axes that torch's `dim` names."""

import operator
from collections.abc import Callable, Sequence

from torch import Tensor

Dim = int | Sequence[int] | None


def axes_of(x: Tensor, dim: Dim) -> list[int]:
    """Counted from the front. None, or an empty sequence, stands for all."""
    if dim is None or (isinstance(dim, Sequence) and len(dim) == 0):
        return list(range(x.dim()))
    # A tensor of no axes takes a dim of 0 or -1.
    rank = max(x.dim(), 1)
    named = [operator.index(axis) for axis in (dim if isinstance(dim, Sequence) else [dim])]
    if not all(-rank <= axis < rank for axis in named):
        raise IndexError(f"dim {dim} is out of range for a tensor of {x.dim()} axes")
    axes = [axis % rank for axis in named]
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"dim {dim} names an axis twice")
    return axes if x.dim() else []


def _last(axes: list[int]) -> list[int]:
    return list(range(-len(axes), 0))


def _as_rows(x: Tensor, axes: list[int]) -> Tensor:
    return x.movedim(axes, _last(axes)).flatten(-len(axes)) if axes else x.unsqueeze(-1)


def with_kept_axes(result: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axes):
        result = result.unsqueeze(axis)
    return result


def reduced(op: Callable[[Tensor], Tensor], x: Tensor, dim: Dim, keepdim: bool) -> Tensor:
    """For an op that gives one number for each row."""
    axes = axes_of(x, dim)
    result = op(_as_rows(x, axes)).contiguous()
    return with_kept_axes(result, axes) if keepdim else result


def transformed(op: Callable[[Tensor], Tensor], x: Tensor, dim: Dim) -> Tensor:
    """For an op that gives a row of the same length."""
    axes = axes_of(x, dim)
    result = op(_as_rows(x, axes))
    if not axes:
        return result.squeeze(-1)
    return result.unflatten(-1, [x.shape[axis] for axis in axes]).movedim(_last(axes), axes)


def one_axis(dim: int) -> int:
    """Refuses None and sequences, which would stand for several axes."""
    if dim is None or isinstance(dim, Sequence):
        raise TypeError(f"dim must be one integer, not {dim!r}")
    return dim
