"""Scaled dot product attention, by torch's fused kernel wherever that can be made right.

Its gradient divides by a stored logsumexp, which is too coarse if a whole row's scores are huge.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import OpenRange, may_look
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._values import widened
from gradharness.safe import torch as safe
from gradharness.safe._wiring.torch_arrays import TORCH
from gradharness.safe._wiring.torch_autograd import is_watched
from gradharness.safe._wiring.torch_deferred import with_hessian_of

_HUGE_SCORE = 2.0**13
_MODERATE = OpenRange(-_HUGE_SCORE, _HUGE_SCORE)
_SUMMABLE = OpenRange(-(2.0**100), 2.0**100)
_MOST_SCORES = 2**22  # that are held at a time, without the fused kernel


@twin(
    "nn.functional.scaled_dot_product_attention",
    autocast=Autocast("scaled_dot_product_attention", lowers=True),
    copies=False,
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
    if not _is_valid(query, key, value, enable_gqa) or not _is_plain_mask(attn_mask, query):
        return NotImplemented
    factor = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    tensors = [query, key, value, *([] if attn_mask is None else [attn_mask])]
    by_blocks = partial(_by_blocks, dropout_p, is_causal, factor, enable_gqa)
    fused = partial(
        F.scaled_dot_product_attention, dropout_p=dropout_p, scale=scale, enable_gqa=enable_gqa
    )
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return by_blocks(*tensors)  # the kernel has no rule for these
    if not may_look(*tensors):
        return _with_its_mask_mended(fused, is_causal, *tensors)
    if not (_largest_score(query, key) * abs(factor) < _HUGE_SCORE and _SUMMABLE.holds(value)):
        return by_blocks(*tensors)
    if attn_mask is None or (not is_causal and _MODERATE.holds(_tops(attn_mask))):
        result = fused(*tensors, is_causal=is_causal)
    else:
        result = _with_its_mask_mended(fused, is_causal, *tensors)
    return result if dropout_p else with_hessian_of(by_blocks, result, *tensors)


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
    return (
        not is_causal_bias
        and mask.dim() > 0
        and mask.dtype in (torch.bool, torch.float32, query.dtype)
    )


def _largest_score(query: Tensor, key: Tensor) -> float:
    """A bound on it, by the longest query and the longest key."""
    wide = torch.promote_types(query.dtype, torch.float32)
    lengths = [
        torch.linalg.vector_norm(x.detach(), dim=-1, dtype=wide).amax() for x in (query, key)
    ]
    return float(lengths[0] * lengths[1])


def _tops(mask: Tensor) -> Tensor:
    """The most that the mask adds to a score, for each row."""
    if mask.dtype == torch.bool:
        return torch.where(mask.any(-1, keepdim=True), 0.0, -math.inf)
    return mask.detach().amax(-1, keepdim=True)


def _causal(mask: Tensor | None, query: Tensor, keys: int, first_row: int = 0) -> Tensor:
    seen = query.new_ones((query.shape[-2], keys), dtype=torch.bool).tril(first_row)
    if mask is None or mask.dtype == torch.bool:
        return seen if mask is None else seen & mask
    return torch.where(seen, mask, -math.inf)


def _with_its_mask_mended(
    fused: Callable[..., Tensor],
    is_causal: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
) -> Tensor:
    """A row that is masked whole gives zeros. Any other is shifted, which a softmax ignores."""
    if mask is None:
        return fused(query, key, value, is_causal=is_causal)
    mask = _causal(mask, query, key.shape[-2]) if is_causal else mask
    tops = _tops(mask)
    is_empty = tops == -math.inf
    if mask.dtype == torch.bool:
        return fused(query, key, value, mask | is_empty).masked_fill(is_empty, 0)
    shifted = (mask - torch.where(tops.abs() < _HUGE_SCORE, 0, tops)).masked_fill(is_empty, 0)
    # torch's sum with so large a mask has no digit of the score left, and its value must stay.
    is_absorbed = tops.abs() > 1 / torch.finfo(torch.promote_types(query.dtype, torch.float32)).eps
    query = query - torch.where(is_absorbed, query.detach(), 0)
    return fused(query, key, value, shifted).masked_fill(is_empty, 0)


def _by_blocks(
    dropout: float,
    is_causal: bool,
    factor: float,
    is_grouped: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
) -> Tensor:
    """From the scores themselves, of so many queries at a time."""
    if is_grouped:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    queries, keys = query.shape[-2], key.shape[-2]
    batch = math.prod(torch.broadcast_shapes(query.shape[:-2], key.shape[:-2]))
    rows = max(_MOST_SCORES // (batch * keys), 1)

    def of_a_block(start: int) -> Tensor:
        own = query[..., start : start + rows, :]
        has_rows = mask is not None and mask.dim() > 1 and mask.shape[-2] > 1
        part = mask[..., start : start + rows, :] if has_rows and mask is not None else mask
        part = _causal(part, own, keys, start) if is_causal else part
        # Autocast would round the scores, which torch's kernels keep in float32.
        with TORCH.precisely():
            scores = _masked((widened(own) * factor) @ widened(key).mT, part)
            weights = torch.dropout(safe.softmax(scores), dropout, train=True)
            return (weights @ widened(value)).to(query.dtype)

    if queries <= rows:
        return of_a_block(0)
    run = of_a_block if is_watched() else partial(checkpoint, of_a_block, use_reentrant=False)
    return torch.cat([*map(run, range(0, queries, rows))], -2)


def _masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return scores
    if mask.dtype == torch.bool:
        mask = torch.where(mask, scores.new_zeros(()), -math.inf)
    # Expanding refuses a mask that would enlarge the result.
    return scores + mask.expand(scores.shape)
