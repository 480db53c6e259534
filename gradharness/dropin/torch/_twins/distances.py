"""Directions, distances and angles of vectors."""

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import Dim, axes_of, one_axis, transformed
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.binary import clamp, true_divide
from gradharness.dropin.torch._twins.norms import AUTOCAST_OF_NORMS, vector_norm
from gradharness.dropin.torch._values import result_dtype
from gradharness.safe import torch as safe

# cdist holds every difference of two rows, which torch's kernels do not. This many are 16 MB.
MOST_DIFFERENCES = 2**22


@twin("nn.functional.normalize", complex=True)
def normalize(
    input: Tensor, p: float = 2.0, dim: Dim = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    if out is not None or isinstance(p, str):
        return NotImplemented
    x = AUTOCAST_OF_NORMS.cast(input)
    if p == 2 and not x.is_complex():
        # The safe op may save its result and torch's does not, so callers may write to torch's.
        return transformed(lambda rows: safe.normalize(rows, eps), x, dim).clone()
    return true_divide(x, clamp(vector_norm(x, p, dim, keepdim=True), min=eps))


@twin(
    "cosine_similarity", "nn.functional.cosine_similarity", autocast=Autocast("cosine_similarity")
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
    """It is torch's above 2²² differences, and where `compute_mode` demands a matrix product."""
    may_subtract = compute_mode in (
        "use_mm_for_euclid_dist_if_necessary",
        "donot_use_mm_for_euclid_dist",
    ) or (compute_mode == "use_mm_for_euclid_dist" and p != 2)
    is_valid = min(x1.dim(), x2.dim()) >= 2 and x1.shape[-1] == x2.shape[-1] and p >= 0
    if not (may_subtract and is_valid and x1.dtype == x2.dtype):
        return NotImplemented
    a, b = torch.broadcast_tensors(x1[..., :, None, :], x2[..., None, :, :])
    if a.numel() > MOST_DIFFERENCES:
        return NotImplemented
    return safe.cdist(x1, x2) if p == 2 else vector_norm(a - b, p, -1)
