"""Activation functions."""

from typing import Any

from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.dropin.torch._values import nan_where_infinite
from gradharness.safe import torch as safe

keep_native("relu", "nn.functional.relu", "nn.functional.relu6")


def _applied(op: Function, input: Tensor, inplace: bool, *params: Any) -> Tensor:
    # The gradient needs the input as it was.
    return input.copy_(op(input.clone(), *params)) if inplace else op(input, *params)


def _gated(op: Function) -> Function:
    """torch multiplies x by its gate, so -inf gives NaN."""
    return lambda x: nan_where_infinite(op(x), x.detach().clamp(max=0))


_silu, _mish, _hardswish = _gated(safe.silu), _gated(safe.mish), _gated(safe.hardswish)
_GELUS = {"none": _gated(safe.gelu), "tanh": _gated(safe.gelu_tanh)}


@twin("nn.functional.leaky_relu", jagged=True)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _applied(safe.leaky_relu, input, inplace, negative_slope)


@twin("nn.functional.elu", jagged=True)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _applied(safe.elu, input, inplace, alpha)


@twin("nn.functional.selu", jagged=True)
def functional_selu(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(safe.selu, input, inplace)


@twin("selu", jagged=True)
def selu(input: Tensor) -> Tensor:
    return safe.selu(input)


@twin("nn.functional.gelu", jagged=True)
def gelu(input: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    return _GELUS[approximate](input) if approximate in _GELUS else NotImplemented


@twin("nn.functional.silu", jagged=True)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_silu, input, inplace)


@twin("nn.functional.mish", jagged=True)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_mish, input, inplace)


@twin("nn.functional.sigmoid", jagged=True)
def sigmoid(input: Tensor) -> Tensor:
    return safe.sigmoid(input)


@twin("nn.functional.tanh", jagged=True)
def tanh(input: Tensor) -> Tensor:
    return safe.tanh(input)


@twin("nn.functional.logsigmoid", jagged=True)
def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return safe.log_sigmoid(input)


@twin("nn.functional.softplus", autocast=Autocast("softplus"), jagged=True)
def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None
) -> Tensor:
    return safe.softplus_threshold(input, beta, threshold) if beta != 0 else NotImplemented


@twin("nn.functional.softsign", jagged=True)
def softsign(input: Tensor) -> Tensor:
    return nan_where_infinite(safe.softsign(input), input)


@twin("nn.functional.hardtanh", jagged=True)
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if min_val > max_val:
        return NotImplemented
    return _applied(safe.hardtanh, input, inplace, min_val, max_val)


@twin("nn.functional.hardsigmoid", jagged=True)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(safe.hardsigmoid, input, inplace)


@twin("nn.functional.hardswish", jagged=True)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _applied(_hardswish, input, inplace)


@twin("hardshrink", "nn.functional.hardshrink")
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    if lambd < 0:  # nothing is shrunk
        return NotImplemented
    # torch jumps at the rounded lambd.
    return safe.hardshrink(input, input.new_ones(()) * lambd)


@twin("nn.functional.softshrink", jagged=True)
def softshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    return safe.softshrink(input, lambd) if lambd >= 0 else NotImplemented
