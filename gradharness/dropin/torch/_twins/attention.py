"""Scaled dot product attention."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._twins.softmax import softmax
from gradharness.dropin.torch._values import widened

# This holds every score, which torch's fused kernels do not. So many are 16 MB.
MOST_SCORES = 2**22


@twin(
    "nn.functional.scaled_dot_product_attention",
    autocast=Autocast("scaled_dot_product_attention", lowers=True),
)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """It is torch's above 2²² scores, and with a `CausalBias` for a mask."""
    if not _is_valid(query, key, value, enable_gqa) or not _is_plain_mask(attn_mask, query):
        return NotImplemented
    if _count_of_scores(query, key) > MOST_SCORES:
        return NotImplemented
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1])

    # Autocast would round the scores, which torch's kernels keep in float32.
    device = query.device.type
    is_autocast = device != "meta" and torch.is_autocast_enabled(device)
    with torch.autocast(device, enabled=False) if is_autocast else nullcontext():
        scores = (widened(query) * scale) @ widened(key).mT
        weights = softmax(_masked(scores, attn_mask, is_causal), -1)
        weights = torch.dropout(weights, dropout_p, train=True)
        return (weights @ widened(value)).to(query.dtype)


def _is_valid(query: Tensor, key: Tensor, value: Tensor, is_grouped: bool) -> bool:
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point():
        return False
    if min(query.dim(), key.dim(), value.dim()) < (3 if is_grouped else 2):
        return False
    return not is_grouped or all(query.shape[-3] % x.shape[-3] == 0 for x in (key, value))


def _is_plain_mask(mask: Tensor | None, query: Tensor) -> bool:
    if mask is None:
        return True
    # A CausalBias only names a mask, and its entries mean nothing. Importing it would load Dynamo.
    is_causal_bias = type(mask).__name__ == "CausalBias"
    return not is_causal_bias and mask.dtype in (torch.bool, torch.float32, query.dtype)


def _count_of_scores(query: Tensor, key: Tensor) -> int:
    rank = max(query.dim(), key.dim())
    batches = [[1] * (rank - x.dim()) + list(x.shape[:-2]) for x in (query, key)]
    batch = math.prod([max(sizes) for sizes in zip(*batches, strict=True)])
    return batch * query.shape[-2] * key.shape[-2]


def _masked(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    shape = scores.shape
    if is_causal:
        scores = scores + scores.new_full(shape[-2:], -math.inf).triu(1)
    if mask is None:
        return scores
    if mask.dtype == torch.bool:
        mask = torch.where(mask, scores.new_zeros(()), -math.inf)
    # Expanding refuses a mask that would enlarge the result.
    return scores + mask.expand(shape)
