"""Cross entropy of logits, against class indices or probabilities."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._loss_reduction import REDUCTIONS, chosen_reduction, total
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.softmax import log_softmax
from gradharness.dropin.torch._values import widened


@twin("nn.functional.cross_entropy", autocast=Autocast("cross_entropy_loss", "nll_loss"))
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
    """A masked class of probability 0 adds nothing, nor does a row whose classes are all masked."""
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
    sharp = F.nll_loss(logs, target, weight, ignore_index=ignore_index, reduction=reduction)
    if smoothing == 0:
        return sharp
    counts = target != ignore_index
    classes = logs.shape[min(logs.dim() - 1, 1)]
    uniform = torch.where(counts, -_sum_over_classes(logs, weight) / classes, 0)
    if reduction == "mean":
        # The mean is by the weights of the targets, as that of the sharp loss is.
        shares = counts.flatten()
        if weight is not None:
            shares = shares * weight[(target * counts).long().flatten()]
        uniform = uniform.sum() / shares.sum()
    elif reduction == "sum":
        uniform = uniform.sum()
    return (1 - smoothing) * sharp + smoothing * uniform.reshape(sharp.shape)
