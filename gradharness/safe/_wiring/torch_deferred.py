"""A quick result whose gradient is right, with a careful formula in reserve for its Hessian."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class _Deferred(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, quick: Tensor, careful: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        ctx.careful = careful
        ctx.save_for_backward(*inputs)
        return quick.detach()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[2:]
        if not torch.is_grad_enabled():  # no graph of the gradient is being made
            return cotangent, None, *[None] * len(wanted)
        # Each has a view of its own, since one input may be another, or be made of it.
        inputs = [x.view_as(x) for x in ctx.saved_tensors]
        moving = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        result = ctx.careful(*inputs)
        found = iter(
            torch.autograd.grad(result, moving, cotangent, create_graph=True, allow_unused=True)
        )
        return None, None, *(next(found) if is_wanted else None for is_wanted in wanted)


def with_hessian_of(careful: Callable[..., Tensor], quick: Tensor, *inputs: Tensor) -> Tensor:
    """For plain eager tensors. `careful(*inputs)` is the same function as gave the quick result."""
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in inputs)):
        return quick
    result: Tensor = _Deferred.apply(quick, careful, *inputs)
    return result
