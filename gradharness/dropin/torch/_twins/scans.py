"""Running products and running logsumexp, in memory that is linear in the length."""

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import axes_of, one_axis, transformed
from gradharness.dropin.torch._twin import twin
from gradharness.dropin.torch._values import widened
from gradharness.safe import torch as safe

# The safe ops take memory for every pair of entries, so they get no axis longer than this.
LONGEST_FOR_PAIRS = 8


@twin("cumprod", autocast=Autocast("cumprod"))
def cumprod(
    input: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """Along an axis of more than 8 entries it is torch's."""
    x = input if dtype is None else input.to(dtype)
    # A tree of products would not do for a long axis: its parts can overflow where no prefix does.
    is_long = any(x.shape[axis] > LONGEST_FOR_PAIRS for axis in axes_of(x, one_axis(dim)))
    if is_long or not x.is_floating_point():
        return NotImplemented
    return transformed(safe.cumprod, x, dim).contiguous()


@twin("logcumsumexp")
def logcumsumexp(input: Tensor, dim: int, *, out: Tensor | None = None) -> Tensor:
    result = transformed(_running_logsumexp, widened(input), one_axis(dim))
    return result.to(input.dtype).contiguous()


def _running_logsumexp(v: Tensor) -> Tensor:
    """Joining neighbours halves the length, and gives the results at the odd places."""
    length = v.shape[-1]
    if length <= LONGEST_FOR_PAIRS:
        return safe.logcumsumexp(v)
    pairs = length // 2
    even, odd = v[..., ::2], v[..., 1::2]
    at_odd = _running_logsumexp(safe.logaddexp(even[..., :pairs], odd))
    later_even = safe.logaddexp(at_odd[..., : even.shape[-1] - 1], even[..., 1:])
    at_even = torch.cat([even[..., :1], later_even], -1)
    woven = torch.stack([at_even[..., :pairs], at_odd], -1).flatten(-2)
    return torch.cat([woven, at_even[..., pairs:]], -1)
