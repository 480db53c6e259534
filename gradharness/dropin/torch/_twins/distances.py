"""Directions, distances and angles of vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import Dim, axes_of, one_axis, transformed
from gradharness.dropin.torch._ordinary import (
    OpenRange,
    limits_of,
    may_look,
)
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.binary import true_divide
from gradharness.dropin.torch._twins.norms import AUTOCAST_OF_NORMS, range_of_norms, vector_norm
from gradharness.dropin.torch._values import result_dtype
from gradharness.safe import torch as safe
from gradharness.safe._wiring.compositions import MOST_DIFFERENCES
from gradharness.safe._wiring.torch_arrays import TORCH
from gradharness.safe._wiring.torch_deferred import with_hessian_of

_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


def _if_long_enough(
    _: Any, input: Tensor, p: float = 2.0, dim: Dim = 1, eps: float = 1e-12, out: None = None
) -> Tensor | None:
    if isinstance(p, str) or not 2 <= p < math.inf:
        return None
    lengths = input.norm(p, dim, keepdim=True)
    is_ordinary = range_of_norms(p, lengths.dtype).holds(lengths)
    return input / lengths.clamp_min(eps) if is_ordinary else None


def _if_both_are_long_enough(
    native: Callable[[], Tensor], x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8
) -> Tensor | None:
    result = native()
    lengths = [
        torch.linalg.vector_norm(x.detach(), dim=dim)
        for x in torch.broadcast_tensors(x1.to(result), x2.to(result))
    ]
    shortest = max(eps, limits_of(result.dtype).small)
    return result if all(map(OpenRange(shortest).holds, lengths)) else None


@twin("nn.functional.normalize", quick=_if_long_enough, complex=True)
def normalize(
    input: Tensor, p: float = 2.0, dim: Dim = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    if out is not None or isinstance(p, str):
        return NotImplemented
    x = AUTOCAST_OF_NORMS.cast(input)
    # Below eps the gradient is 1 / eps. If that overflows, as in float16, a zero row gets 0.
    eps = eps if eps * torch.finfo(input.dtype).max >= 1 else 0
    if p == 2 and not x.is_complex():
        # The safe op may save its result and torch's does not, so callers may write to torch's.
        return transformed(lambda rows: safe.normalize(rows, eps), x, dim).clone()
    lengths = vector_norm(x, p, dim, keepdim=True).clamp_min(eps)
    return true_divide(x, lengths.masked_fill(lengths == 0, 1)).masked_fill(lengths == 0, 0)


@twin(
    "cosine_similarity",
    "nn.functional.cosine_similarity",
    autocast=Autocast("cosine_similarity"),
    quick=_if_both_are_long_enough,
)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    if eps < 0:
        return NotImplemented
    dtype = result_dtype(x1, x2)
    a, b = torch.broadcast_tensors(x1.to(dtype), x2.to(dtype))
    if not axes_of(a, one_axis(dim)):
        a, b = a[None], b[None]
    return safe.cosine_similarity(a, b, eps, dim=dim).contiguous()


@twin("pairwise_distance", "nn.functional.pairwise_distance", complex=True)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """As in torch, `eps` is added to each difference. Without it, equal points get gradient 0."""
    return vector_norm(x1 - x2 + eps, p, -1, keepdim)


@twin("dist", autocast=Autocast("dist"), complex=True)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm(input - other, p)


@twin("cdist", autocast=Autocast("cdist"))
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    is_valid = min(x1.dim(), x2.dim()) >= 2 and x1.shape[-1] == x2.shape[-1] and p > 0
    if not (is_valid and compute_mode in _MODES and x1.dtype == x2.dtype):
        return NotImplemented
    if p == 2:
        return safe.cdist(x1, x2)
    careful = partial(_by_differences, p)
    # At a tie of the largest difference, torch gives each its whole gradient.
    if 1 <= p < math.inf and x1.itemsize > 2 and may_look(x1, x2):
        result = torch.cdist(x1, x2, p)
        if p == 1 or _has_kept_its_digits(result.detach(), x1.detach(), x2.detach(), p):
            return with_hessian_of(careful, result, x1, x2)
    return careful(x1, x2)


def _has_kept_its_digits(distances: Tensor, a: Tensor, b: Tensor, p: float) -> bool:
    """A distance out of range must be one of equal points."""
    low, high, _ = range_of_norms(p, distances.dtype)
    *batch, first, second = (~((distances > low) & (distances < high))).nonzero().unbind(1)
    a, b = (x.expand(*distances.shape[:-2], -1, -1) for x in (a, b))
    is_few = len(first) * a.shape[-1] <= MOST_DIFFERENCES
    return is_few and not (a[(*batch, first)] - b[(*batch, second)]).any()


def _by_differences(p: float, a: Tensor, b: Tensor) -> Tensor:
    def of_each_pair(rows: Tensor, others: Tensor) -> Tensor:
        return vector_norm(rows[..., :, None, :] - others[..., None, :, :], p, -1)

    rows = max(MOST_DIFFERENCES // b.numel(), 1)
    return of_each_pair(a, b) if a.shape[-2] <= rows else TORCH.by_blocks(of_each_pair, a, rows, b)
