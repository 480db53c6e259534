"""Extremes, products, spreads and logsumexp, over any axes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import Dim, axes_of, one_axis, reduced
from gradharness.dropin.torch._ordinary import (
    NONZERO,
    POSITIVE,
    OpenRange,
    if_result_within,
    if_within,
    limits_of,
)
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.safe import torch as safe

keep_native("amax", "amin", "max", "min")


@twin(
    "logsumexp",
    "special.logsumexp",
    autocast=Autocast("logsumexp"),
    quick=if_result_within(OpenRange("-cancelling", "cancelling")),
)
def logsumexp(
    input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    if dim is None or (isinstance(dim, Sequence) and len(dim) == 0):
        return NotImplemented
    return reduced(safe.logsumexp, input, dim, keepdim)


def _if_no_factor_is_lost(
    native: Callable[[], Tensor], input: Tensor, *_: Any, **__: Any
) -> Tensor | None:
    """torch's gradient divides the product by each entry."""
    result = if_within(NONZERO)(native, input)
    return result if result is not None and NONZERO.holds(result) else None


def _if_spread(is_root: bool, native: Callable[[], Any], input: Tensor, *_: Any, **__: Any) -> Any:
    """The gradient subtracts the mean, which must not be far larger than the spread."""
    result = native()
    spread = (result[0] if isinstance(result, tuple) else result).detach()
    spread = spread if is_root else spread.sqrt()
    if not POSITIVE.holds(spread):
        return None
    reach = spread.amin().item() * limits_of(input.dtype).cancelling * 8
    return result if OpenRange(-reach, reach).holds(input) else None


@twin("prod", autocast=Autocast("prod"), quick=_if_no_factor_is_lost)
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    x = input if dtype is None else input.to(dtype)
    if not x.is_floating_point():
        return NotImplemented
    return reduced(safe.prod, x, None if dim is None else one_axis(dim), keepdim)


def _offer_spread(name: str, op: Function, with_mean: bool) -> None:
    def body(
        input: Tensor,
        dim: Dim = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
        out: Tensor | None = None,
    ) -> Any:
        if isinstance(dim, bool) and unbiased is None:  # as in std(x, False)
            dim, unbiased = None, dim
        if unbiased is not None and correction is not None:
            return NotImplemented
        lost = correction if correction is not None else 1 if unbiased is None else int(unbiased)
        axes = axes_of(input, dim)
        if math.prod([input.shape[axis] for axis in axes]) <= lost:
            return NotImplemented  # torch warns that no degree of freedom is left
        spread = reduced(lambda rows: op(rows, lost), input, dim, keepdim)
        return (spread, input.mean(axes, keepdim)) if with_mean else spread

    body.__qualname__ = name  # for the message about a wrong argument
    twin(name, quick=partial(_if_spread, op is safe.std))(body)


_offer_spread("std", safe.std, with_mean=False)
_offer_spread("var", safe.var, with_mean=False)
_offer_spread("std_mean", safe.std, with_mean=True)
_offer_spread("var_mean", safe.var, with_mean=True)
