"""Activation functions."""

from typing import Any

from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import (
    MODERATE,
    if_within,
)
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.dropin.torch._twins import unary
from gradharness.dropin.torch._values import nan_where_infinite
from gradharness.safe import torch as safe

keep_native("relu", "selu")
keep_native(
    *(f"nn.functional.{x}" for x in ("relu", "relu6", "leaky_relu", "elu", "selu", "hardtanh"))
)

_IF_MODERATE = if_within(MODERATE)


def _applied(op: Function, input: Tensor, inplace: bool, *params: Any) -> Tensor:
    # The gradient needs the input as it was.
    return input.copy_(op(input.clone(), *params)) if inplace else op(input, *params)


def _gated(op: Function) -> Function:
    """torch multiplies x by its gate, so -inf gives NaN."""
    return lambda x: nan_where_infinite(op(x), x.detach().clamp(max=0))


_silu, _mish, _hardswish = _gated(safe.silu), _gated(safe.mish), _gated(safe.hardswish)
_GELUS = {"none": _gated(safe.gelu), "tanh": _gated(safe.gelu_tanh)}


@twin("nn.functional.gelu", quick=_IF_MODERATE, jagged=True)
def gelu(input: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    return _GELUS[approximate](input) if approximate in _GELUS else NotImplemented


@twin("nn.functional.silu", quick=_IF_MODERATE, jagged=True)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_silu, input, inplace)


@twin("nn.functional.mish", quick=_IF_MODERATE, jagged=True)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_mish, input, inplace)


@twin("nn.functional.sigmoid", jagged=True)
def sigmoid(input: Tensor) -> Tensor:
    return unary.sigmoid(input)


@twin("nn.functional.tanh", jagged=True)
def tanh(input: Tensor) -> Tensor:
    return unary.tanh(input)


@twin("nn.functional.logsigmoid", quick=_IF_MODERATE, jagged=True)
def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return safe.log_sigmoid(input)


@twin("nn.functional.softplus", quick=_IF_MODERATE, autocast=Autocast("softplus"), jagged=True)
def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None
) -> Tensor:
    return safe.softplus_threshold(input, beta, threshold) if beta != 0 else NotImplemented


@twin("nn.functional.softsign", quick=_IF_MODERATE, jagged=True)
def softsign(input: Tensor) -> Tensor:
    return nan_where_infinite(safe.softsign(input), input)


@twin("nn.functional.hardsigmoid", jagged=True)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(safe.hardsigmoid, input, inplace)


@twin("nn.functional.hardswish", quick=_IF_MODERATE, jagged=True)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_hardswish, input, inplace)


@twin("hardshrink", "nn.functional.hardshrink")
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """It is torch's, but as the identity, where torch has no gradient at 0."""
    return input.clone() if lambd == 0 else NotImplemented


@twin("nn.functional.softshrink", jagged=True)
def softshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    return input.clone() if lambd == 0 else NotImplemented
