"""Telling, in one pass over a tensor, that torch's own op is right for all its numbers."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gradharness.safe._wiring.torch_autograd import is_watched
from gradharness.safe._wiring.torch_reading import can_read

# Given torch's op and the call's arguments, it gives torch's result, or None if that may be broken.
Quick = Callable[..., Any]


class Limits(NamedTuple):
    """Between these sizes, every power up to the fourth stays in a dtype's range."""

    small: float
    large: float
    exponent: float  # of e, up to which its square does
    cancelling: float  # a sum of this size, less a like one, keeps two thirds of its digits


@cache
def limits_of(dtype: torch.dtype) -> Limits:
    info = torch.finfo(dtype)
    return Limits(info.tiny**0.25, info.max**0.25, math.log(info.max) / 2, info.eps ** (-1 / 3))


class OpenRange(NamedTuple):
    """An open interval. An end may be the name of a limit, perhaps with a minus."""

    low: float | str = "-large"
    high: float | str = "large"
    of_sizes: bool = False

    def holds(self, x: Tensor | complex, dtype: torch.dtype | None = None) -> bool:
        if not isinstance(x, Tensor):
            least = most = abs(x) if self.of_sizes else x.real
        elif not x.is_floating_point():
            return not x.is_complex() and self.holds(x.float(), dtype)
        else:
            x = x.detach().abs() if self.of_sizes else x.detach()
            least, most = _extremes(x)
            dtype = dtype or x.dtype
        limits = limits_of(dtype or torch.float32)
        return bool(_number(self.low, limits) < least and most < _number(self.high, limits))


def _extremes(x: Tensor) -> list[float]:
    """Both are NaN if an entry is."""
    if not x.is_contiguous():  # `aminmax` would copy it
        x = x.permute(sorted(range(x.dim()), key=x.stride, reverse=True))
    ends: list[float] = torch.stack(x.aminmax()).tolist()
    return ends


def _number(end: float | str, limits: Limits) -> float:
    if not isinstance(end, str):
        return end
    number: float = getattr(limits, end.lstrip("-"))
    return -number if end.startswith("-") else number


MODERATE = OpenRange()
POSITIVE = OpenRange("small")
NONZERO = OpenRange("small", of_sizes=True)
FINITE = OpenRange(-math.inf, math.inf)
EXPONENT = OpenRange("-exponent", "exponent")


def may_look(*tensors: Tensor) -> bool:
    """Under `torch.func` and in forward mode, many of torch's fused ops have no rule."""
    return can_read(*tensors) and not is_watched()


def if_within(*ranges: OpenRange) -> Quick:
    """A range for each of the first arguments. One that is given by keyword has the first."""

    def quick(native: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        named = [x for x in kwargs.values() if isinstance(x, Tensor)]
        if len(args) < len(ranges) and len(ranges) > 1:
            return None
        operands = (*args, *named)[: len(ranges)]
        floats = [x.dtype for x in operands if isinstance(x, Tensor) and x.is_floating_point()]
        narrowest = min(floats, key=lambda dtype: limits_of(dtype).large, default=None)
        is_real = all(isinstance(x, Tensor | int | float) for x in operands)
        pairs = zip(ranges, operands, strict=False)
        return native() if is_real and all(own.holds(x, narrowest) for own, x in pairs) else None

    return quick


def if_result_within(wanted: OpenRange) -> Quick:
    def quick(native: Callable[..., Any], *_: Any, **__: Any) -> Any:
        return result if wanted.holds(result := native()) else None

    return quick
