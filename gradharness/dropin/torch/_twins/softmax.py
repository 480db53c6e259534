"""softmax and its relatives. A row that is all -inf gives zeros, where torch gives NaN."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import one_axis, transformed
from gradharness.dropin.torch._twin import Function, twin
from gradharness.dropin.torch._values import nan_where_infinite
from gradharness.dropin.torch._warning import warn
from gradharness.safe import torch as safe

_OF_SOFTMAX, _OF_LOG_SOFTMAX = Autocast("softmax.int"), Autocast("log_softmax.int")
_OF_SUM = Autocast("sum.dim_IntList")


def _unless_nan(native: Callable[[], Tensor], *_: Any, **__: Any) -> Tensor | None:
    result = native()
    return None if math.isnan(result.detach().amax()) else result


def _along(op: Function, input: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    x = input if dtype is None else input.to(dtype)
    if not x.is_floating_point():
        return NotImplemented
    # A logit of +inf is an overflow, which loss scaling detects by the NaN that torch gives.
    top = x.detach().amax(one_axis(dim), keepdim=True).clamp(min=0)
    return transformed(op, nan_where_infinite(x, top), dim).contiguous()


def _chosen_axis(input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    axis = 0 if input.dim() in (0, 1, 3) else 1
    message = f"torch has deprecated a softmax without dim: pass dim={axis}"
    warn(message, stacklevel=stacklevel + 1)
    return axis


@twin("softmax", "special.softmax", autocast=_OF_SOFTMAX, quick=_unless_nan)
def softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    return _along(safe.softmax, input, dim, dtype)


@twin("log_softmax", "special.log_softmax", autocast=_OF_LOG_SOFTMAX, quick=_unless_nan)
def log_softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    return _along(safe.log_softmax, input, dim, dtype)


@twin("nn.functional.softmax", autocast=_OF_SOFTMAX, quick=_unless_nan)
def functional_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(safe.softmax, input, _chosen_axis(input, dim, _stacklevel), dtype)


@twin("nn.functional.softmin", autocast=_OF_SOFTMAX, quick=_unless_nan)
def functional_softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(safe.softmax, -input, _chosen_axis(input, dim, _stacklevel), dtype)


@twin("nn.functional.log_softmax", autocast=_OF_LOG_SOFTMAX, quick=_unless_nan)
def functional_log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(safe.log_softmax, input, _chosen_axis(input, dim, _stacklevel), dtype)


def entropy(logits: Tensor) -> Tensor:
    """Of softmax along the last axis. torch's ends in a sum, which autocast may widen."""
    # A copy, since the safe op saves its result.
    return safe.entropy(_OF_SUM.cast(logits)).clone()
