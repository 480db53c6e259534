"""Cross entropy of logits, against class indices or probabilities."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._loss_reduction import REDUCTIONS, chosen_reduction, total
from gradharness.dropin.torch._ordinary import (
    FINITE,
    if_result_within,
)
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.softmax import log_softmax
from gradharness.dropin.torch._values import widened


def _if_no_row_is_masked(
    native: Callable[[], Tensor], input: Tensor, *_: Any, **__: Any
) -> Tensor | None:
    """An ignored row of -inf leaves the loss finite, and spoils the gradient."""
    result = native()
    return (
        result
        if FINITE.holds(result) and FINITE.holds(input.detach().amax(min(input.dim() - 1, 1)))
        else None
    )


@twin("nn.functional.nll_loss", autocast=Autocast("nll_loss"), quick=if_result_within(FINITE))
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over no labels is 0."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction != "mean" or not input.is_floating_point():
        return NotImplemented
    wide_weight = None if weight is None else widened(weight)
    return _of_indices(widened(input), target, wide_weight, ignore_index, reduction, 0).to(
        input.dtype
    )


@twin(
    "nn.functional.cross_entropy",
    autocast=Autocast("cross_entropy_loss", "nll_loss"),
    quick=_if_no_row_is_masked,
)
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """A masked class of probability 0 adds nothing, nor does a row whose classes are all masked.

    The mean over no labels is 0.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction not in REDUCTIONS or not 0 <= label_smoothing <= 1:
        return NotImplemented
    if input.dim() == 0 or not input.is_floating_point():
        return NotImplemented
    axis = min(input.dim() - 1, 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        return NotImplemented
    has_probabilities = target.shape == input.shape
    if has_probabilities and (ignore_index >= 0 or not target.is_floating_point()):
        return NotImplemented

    logs = log_softmax(widened(input), axis)
    wide_weight = None if weight is None else widened(weight)
    if not has_probabilities:
        loss = _of_indices(logs, target, wide_weight, ignore_index, reduction, label_smoothing)
        return loss.to(input.dtype)
    shares = widened(target) * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    logs = torch.where((shares == 0) & (logs == -math.inf), 0, logs)
    loss = total(-_sum_over_classes(shares * logs, wide_weight), reduction)
    dtype = torch.promote_types(input.dtype, target.dtype)
    return loss.to(dtype if weight is None else torch.promote_types(dtype, weight.dtype))


def _sum_over_classes(terms: Tensor, weight: Tensor | None) -> Tensor:
    rows = terms.movedim(1, -1) if terms.dim() > 1 else terms
    return (rows if weight is None else rows * weight).sum(-1)


def _of_indices(
    logs: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    # nll_loss is linear in the logarithms, so it has no edge to mend. It also checks the indices.
    way = "sum" if reduction == "mean" else reduction
    loss = F.nll_loss(logs, target, weight, ignore_index=ignore_index, reduction=way)
    counts = target != ignore_index
    if smoothing:
        classes = logs.shape[min(logs.dim() - 1, 1)]
        uniform = total(torch.where(counts, -_sum_over_classes(logs, weight) / classes, 0), way)
        loss = (1 - smoothing) * loss + smoothing * uniform.reshape(loss.shape)
    if reduction != "mean":
        return loss
    shares = counts if weight is None else counts * weight[(target * counts).long()]
    divisor = shares.sum()
    return torch.where(divisor == 0, 0, loss / divisor.masked_fill(divisor == 0, 1))
