"""Norms of vectors and matrices, under the four signatures that torch has for them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import Dim, axes_of, reduced, with_kept_axes
from gradharness.dropin.torch._ordinary import (
    OpenRange,
    limits_of,
)
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.matrices import is_matrix, nuclear_norm, svdvals
from gradharness.dropin.torch._twins.unary import absolute
from gradharness.dropin.torch._values import agreeing
from gradharness.safe import torch as safe

AUTOCAST_OF_NORMS = Autocast("linalg_vector_norm")


def _widens(x: Tensor, dtype: torch.dtype) -> bool:
    """A norm takes only a dtype of the same kind that loses nothing."""
    return dtype.is_complex == x.is_complex() and torch.promote_types(x.dtype, dtype) == dtype


def range_of_norms(order: float, dtype: torch.dtype) -> OpenRange:
    """Within it, the powers that a norm adds up are in the range that it computes in."""
    limits, root = limits_of(dtype), 2 / max(order, 2)
    return OpenRange(limits.small**root, limits.large**root)


def _if_in_range(
    native: Callable[[], Tensor], input: Tensor, ord: Any = 2, *_: Any, **__: Any
) -> Tensor | None:
    if not (isinstance(ord, int | float) and 2 <= ord < math.inf):
        return None
    result = native()
    return result if range_of_norms(ord, result.dtype).holds(result) else None


def _norm_of_rows(rows: Tensor, order: float) -> Tensor:
    if order == 2:
        return safe.norm(rows)
    native = torch.linalg.vector_norm(rows.detach(), order, -1)
    return agreeing(safe.norm_p(rows, order), native)


@twin("linalg.vector_norm", quick=_if_in_range, autocast=AUTOCAST_OF_NORMS, complex=True)
def vector_norm(
    input: Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if isinstance(ord, complex) or not (ord > 0 or ord == -math.inf):
        return NotImplemented
    if dtype is not None and not _widens(input, dtype):
        return NotImplemented
    x = input if dtype is None else input.to(dtype)
    sizes = absolute(x) if x.is_complex() else x
    if ord in (1, math.inf, -math.inf):  # these take no power
        return torch.linalg.vector_norm(sizes, ord, dim, keepdim)
    return reduced(lambda rows: _norm_of_rows(rows, ord), sizes, dim, keepdim)


@twin("linalg.matrix_norm", autocast=AUTOCAST_OF_NORMS, complex=True)
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if input.dim() < 2 or not isinstance(dim, Sequence) or len(dim) != 2:
        return NotImplemented
    if dtype is not None and not _widens(input, dtype):
        return NotImplemented
    axes = axes_of(input, dim)
    x = input if dtype is None else input.to(dtype)
    result = _norm_of_matrices(x.movedim(axes, [-2, -1]), ord)
    return with_kept_axes(result, axes) if keepdim and result is not NotImplemented else result


def _norm_of_matrices(A: Tensor, order: float | str) -> Tensor:
    if order == "fro":
        return vector_norm(A, 2, (-2, -1))
    if order in (1, -1, math.inf, -math.inf):
        return torch.linalg.matrix_norm(absolute(A) if A.is_complex() else A, order)
    if order not in ("nuc", 2, -2) or not is_matrix(A, square=False):
        return NotImplemented
    if order == "nuc":
        return nuclear_norm(A)
    return svdvals(A).amax(-1) if order == 2 else svdvals(A).amin(-1)


@twin("linalg.norm", complex=True)
def linalg_norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    count = input.dim() if dim is None else len(dim) if isinstance(dim, Sequence) else 1
    if ord is None and (dim is None or count in (1, 2)):
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    if count == 2:
        return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    if count != 1 or isinstance(ord, str):
        return NotImplemented
    return vector_norm(input, ord, dim, keepdim, dtype=dtype)


@twin("norm", complex=True)
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dim = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    has_many_axes = isinstance(dim, Sequence) and len(dim) > 2
    if out is not None or (p == "fro" and has_many_axes):
        return NotImplemented
    if isinstance(p, str) and p != "fro":
        return matrix_norm(input, p, axes_of(input, dim), keepdim, dtype=dtype)
    return vector_norm(input, 2 if p is None or p == "fro" else p, dim, keepdim, dtype=dtype)
