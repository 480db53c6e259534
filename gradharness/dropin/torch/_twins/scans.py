"""Running products and running logsumexp."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import one_axis, transformed
from gradharness.dropin.torch._ordinary import MODERATE, NONZERO, OpenRange, if_within, limits_of
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._values import widened
from gradharness.safe import torch as safe

_CHUNK = 4  # entries of moderate size, whose product is in range


def _if_nothing_is_lost(
    native: Callable[[], Tensor], input: Tensor, dim: int, **_: Any
) -> Tensor | None:
    """torch's gradient divides by the entries, and a product that has underflowed stays 0."""
    if not NONZERO.holds(input) or not MODERATE.holds(result := native()):
        return None
    ends = result.detach().select(dim, -1) if result.dim() else result
    return (
        result if NONZERO.holds(ends) or not _comes_back(input.detach().movedim(dim, -1)) else None
    )


def _comes_back(rows: Tensor) -> bool:
    """Whether a running product leaves the normal numbers, and later matters again."""
    whole = rows.shape[-1] // _CHUNK * _CHUNK
    chunks = math.prod(rows[..., k:whole:_CHUNK] for k in range(_CHUNK))
    logarithms = torch.cat([chunks, rows[..., whole:]], -1).abs_().log_().cumsum(-1)
    small = math.log(limits_of(rows.dtype).small)
    has_left = (logarithms < 3 * small).cumsum(-1) > 0
    return bool((has_left & (logarithms > 2 * small)).any())


@twin("cumprod", autocast=Autocast("cumprod"), quick=_if_nothing_is_lost)
def cumprod(
    input: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    x = input if dtype is None else input.to(dtype)
    if not x.is_floating_point():
        return NotImplemented
    return transformed(safe.cumprod, x, one_axis(dim)).contiguous()


@twin("logcumsumexp", quick=if_within(OpenRange("-cancelling", "cancelling")))
def logcumsumexp(input: Tensor, dim: int, *, out: Tensor | None = None) -> Tensor:
    result = transformed(safe.logcumsumexp, widened(input), one_axis(dim))
    return result.to(input.dtype).contiguous()
