"""Normalisation layers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import (
    MODERATE,
    POSITIVE,
    OpenRange,
    limits_of,
)
from gradharness.dropin.torch._twin import Function, twin
from gradharness.dropin.torch._values import widened
from gradharness.safe import torch as safe

_OF_LAYER_NORM = Autocast("layer_norm")


def _if_rows_are_spread(
    _: Any,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor | None:
    """torch's gradient loses the digits of (mean / spread)²."""
    result, mean, inverse = torch.native_layer_norm(input, normalized_shape, weight, bias, eps)
    inverse = widened(inverse.detach())
    reach = limits_of(inverse.dtype).cancelling / 8
    is_ordinary = POSITIVE.holds(inverse) and OpenRange(-reach, reach).holds(
        mean.detach() * inverse
    )
    return result if is_ordinary else None


def _if_eps_guards(
    native: Callable[[], Tensor],
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor | None:
    wide = torch.promote_types(input.dtype, torch.float32)
    is_guarded = eps is None or eps > limits_of(wide).small ** 2
    return native() if is_guarded and MODERATE.holds(input, wide) else None


def _normalized(
    op: Function,
    input: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if not isinstance(shape, Sequence) or len(shape) == 0 or not input.is_floating_point():
        return NotImplemented
    shapes = [input.shape[-len(shape) :], *(x.shape for x in (weight, bias) if x is not None)]
    if eps < 0 or any(tuple(each) != tuple(shape) for each in shapes):
        return NotImplemented
    result = op(widened(input).flatten(-len(shape)), eps).reshape(input.shape)
    # The safe op saves its result and torch's does not, so callers may write to torch's.
    result = result.clone() if weight is None else result * weight
    result = result if bias is None else result + bias
    return result.to(input.dtype).contiguous()


@twin("nn.functional.layer_norm", autocast=_OF_LAYER_NORM, quick=_if_rows_are_spread)
def functional_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _normalized(safe.layer_norm, input, normalized_shape, weight, bias, eps)


@twin("layer_norm", autocast=_OF_LAYER_NORM, quick=_if_rows_are_spread)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """`cudnn_enable` only permits cuDNN, which this never uses."""
    return _normalized(safe.layer_norm, input, normalized_shape, weight, bias, eps)


@twin("rms_norm", "nn.functional.rms_norm", autocast=Autocast("rms_norm"), quick=_if_eps_guards)
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is None:
        eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps
    return _normalized(safe.rms_norm, input, normalized_shape, weight, None, eps)
