"""Losses that compare two tensors entry by entry."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._loss_reduction import REDUCTIONS, chosen_reduction, total
from gradharness.dropin.torch._ordinary import (
    MODERATE,
    OpenRange,
    if_within,
)
from gradharness.dropin.torch._twin import keep_native, twin
from gradharness.dropin.torch._values import agreeing, result_dtype, widened
from gradharness.dropin.torch._warning import warn
from gradharness.safe import torch as safe

keep_native("nn.functional.huber_loss")


def _are_floats(input: Tensor, target: Tensor) -> bool:
    return input.is_floating_point() and target.is_floating_point()


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    # Expanding refuses a weight that would enlarge the result.
    return losses if weight is None else losses * weight.expand(losses.shape)


@twin(
    "nn.functional.kl_div",
    autocast=Autocast("kl_div"),
    quick=if_within(MODERATE, OpenRange("small", "exponent")),
)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """A target of probability 0 adds nothing, even against an input of -inf."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction not in (*REDUCTIONS, "batchmean") or not _are_floats(input, target):
        return NotImplemented
    if reduction == "mean":
        message = "kl_div: 'mean' also divides by the number of classes, and 'batchmean' does not"
        warn(message, stacklevel=3)
    dtype = result_dtype(input, target)
    x, y = widened(input.to(dtype)), widened(target.to(dtype))
    is_ignored = y == (-math.inf if log_target else 0)
    losses = safe.exp(y) * torch.where(is_ignored, 0, y - x) if log_target else safe.kl_div(x, y)
    native = F.kl_div(x.detach(), y.detach(), reduction="none", log_target=log_target)
    # A target of 0 excuses a masked input, but not one that is NaN or +inf.
    losses = agreeing(losses, torch.where(is_ignored & (x < math.inf), 0, native), x, y)
    if reduction == "batchmean":
        return (losses.sum() / (input.shape[0] if input.dim() else 1)).to(dtype)
    return total(losses, reduction).to(dtype)


@twin(
    "nn.functional.binary_cross_entropy",
    autocast=Autocast("binary_cross_entropy"),
    quick=if_within(OpenRange("small", 1)),
)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Each logarithm is held above -100, as in torch, and the loss is flat where it is held."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    # For torch's errors alone: of shapes, of numbers outside [0, 1], and of autocast on a GPU.
    F.binary_cross_entropy(input.detach(), target.detach(), reduction=reduction)
    if reduction not in REDUCTIONS:
        return NotImplemented
    losses = safe.binary_cross_entropy(widened(input), widened(target))
    return total(_weighted(losses, weight), reduction).to(input.dtype)


@twin(
    "nn.functional.binary_cross_entropy_with_logits",
    autocast=Autocast("binary_cross_entropy_with_logits"),
    quick=if_within(OpenRange(-8)),
)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction not in REDUCTIONS or input.shape != target.shape or not _are_floats(input, target):
        return NotImplemented
    x, y = widened(input), widened(target)
    if pos_weight is None:
        losses = safe.binary_cross_entropy_with_logits(x, y)
    else:
        losses = (1 - y) * safe.softplus(x) + _weighted(y, pos_weight) * safe.softplus(-x)
    fixed_weight = None if pos_weight is None else pos_weight.detach()
    by_torch = partial(
        F.binary_cross_entropy_with_logits, reduction="none", pos_weight=fixed_weight
    )
    native = by_torch(x.detach(), y.detach())
    if pos_weight is None:
        # Outside [0, 1] the safe op's two terms cancel, and torch's form keeps the digits.
        is_stray = ((y < 0) | (y > 1)) & native.isfinite()
        losses = torch.where(is_stray, by_torch(*(z.where(is_stray, 0) for z in (x, y))), losses)
    return total(_weighted(agreeing(losses, native, x, y), weight), reduction).to(target.dtype)
