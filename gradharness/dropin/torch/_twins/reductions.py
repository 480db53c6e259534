"""Extremes, products, spreads and logsumexp, over any axes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._axes import Dim, axes_of, one_axis, reduced
from gradharness.dropin.torch._twin import Function, twin
from gradharness.dropin.torch._twins.binary import maximum, minimum
from gradharness.safe import torch as safe


@twin("amax")
def amax(
    input: Tensor, dim: Dim = (), keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    return reduced(safe.amax, input, dim, keepdim)


@twin("amin")
def amin(
    input: Tensor, dim: Dim = (), keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    return -reduced(safe.amax, -input, dim, keepdim)


def _offer_extreme(name: str, of_one: Function, of_two: Function) -> None:
    native, pair = getattr(torch, name), getattr(torch.return_types, name)

    def body(
        input: Tensor,
        dim: Any = None,
        keepdim: bool = False,
        *,
        other: Tensor | None = None,
        out: Any = None,
    ) -> Any:
        """Ties share the gradient equally, whichever of them the index names."""
        if other is None and isinstance(dim, Tensor):
            dim, other = None, dim
        if dim is None and not keepdim:
            return of_one(input) if other is None else of_two(input, other)
        if dim is None or other is not None:
            return NotImplemented
        indices = native(input.detach(), dim, keepdim).indices
        # The safe op saves its result and torch's does not, so callers may write to torch's.
        return pair((of_one(input, dim, keepdim).clone(), indices))

    body.__qualname__ = name  # for the message about a wrong argument
    twin(name)(body)


_offer_extreme("max", amax, maximum)
_offer_extreme("min", amin, minimum)


@twin("logsumexp", "special.logsumexp", autocast=Autocast("logsumexp"))
def logsumexp(
    input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    if dim is None or (isinstance(dim, Sequence) and len(dim) == 0):
        return NotImplemented
    return reduced(safe.logsumexp, input, dim, keepdim)


@twin("prod", autocast=Autocast("prod"))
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
    twin(name)(body)


_offer_spread("std", safe.std, with_mean=False)
_offer_spread("var", safe.var, with_mean=False)
_offer_spread("std_mean", safe.std, with_mean=True)
_offer_spread("var_mean", safe.var, with_mean=True)
