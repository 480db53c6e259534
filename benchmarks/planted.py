"""Regressions that can be planted in torch's own functions, as a bad commit might make them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Rule = Callable[[Tensor, Tensor], Tensor]  # of the input, and of its gradient or tangent


def _kept(x: Tensor, change: Tensor) -> Tensor:
    return change


def _missing(x: Tensor, change: Tensor) -> Tensor:
    raise NotImplementedError("this derivative is not implemented")


def _times(factor: float, where: Callable[[Tensor], Any] = lambda x: True) -> Rule:
    return lambda x, change: torch.where(torch.as_tensor(where(x)), factor * change, change)


def _tapped(x: Tensor, backward: Rule = _kept, forward: Rule = _kept) -> Tensor:
    """The input itself, with these rules for its derivatives."""

    class Tap(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x: Tensor) -> Tensor:
            return x.view_as(x).detach()  # with its strides, which choose the kernel

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
            ctx.x = inputs[0].detach()

        @staticmethod
        def backward(ctx: Any, gradient: Tensor) -> Tensor:
            return backward(ctx.x, gradient)

        @staticmethod
        def jvp(ctx: Any, tangent: Tensor) -> Tensor:
            return forward(ctx.x, tangent)

    return Tap.apply(x)


def _before(**rules: Rule) -> Callable[..., Tensor]:
    return lambda function, x, *args, **keywords: function(_tapped(x, **rules), *args, **keywords)


def _after(**rules: Rule) -> Callable[..., Tensor]:
    return lambda function, x: _tapped(function(x), **rules)


def _without_float32(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if x.dtype == torch.float32:
        raise RuntimeError("\"erf_cpu\" not implemented for 'Float'")
    return function(x)


def _in(dtype: torch.dtype) -> Rule:
    return _times(1.5, lambda x: x.dtype == dtype)


def _with_a_tap(rule: Rule) -> Rule:
    """Right at first order. The rule is that of its own backward pass."""
    return lambda x, gradient: _tapped(gradient, backward=rule)


@dataclass(frozen=True)
class Planted:
    op: str
    change: Callable[..., Tensor]  # of torch's function and its arguments
    module: Any = torch

    def plant(self) -> None:
        # Forward mode's first use compiles some of torch's functions, which a wrapper would break.
        torch.func.jvp(torch.neg, (torch.ones(()),), (torch.ones(()),))
        function = getattr(self.module, self.op)
        setattr(
            self.module, self.op, lambda *args, **keywords: self.change(function, *args, **keywords)
        )


REGRESSIONS = {
    "wrong only in float64": Planted("sin", _before(backward=_in(torch.float64))),
    "wrong only in float16": Planted("sin", _before(backward=_in(torch.float16))),
    "wrong only in bfloat16": Planted("sin", _before(backward=_in(torch.bfloat16))),
    "wrong only in forward mode": Planted("sin", _before(forward=_times(1.5))),
    "wrong only in the Hessian": Planted("sin", _before(backward=_with_a_tap(_times(1.5)))),
    "a gradient times 1.0003": Planted("mish", _before(backward=_times(1.0003)), F),
    "the wrong sign from 0.02 to 0.2": Planted(
        "sinc", _before(backward=_times(-1, lambda x: (x > 0.02) & (x < 0.2)))
    ),
    "a gradient of 0 at (1, 1)": Planted(
        "logsumexp", _before(backward=_times(0, lambda x: (x == 1).all(-1, keepdim=True)))
    ),
    "no backward": Planted("erf", _before(backward=_missing)),
    "no forward rule": Planted("erf", _before(forward=_missing)),
    "no double backward": Planted("erf", _before(backward=_with_a_tap(_missing))),
    "no float32 kernel": Planted("erf", _without_float32),
    "the cotangent's sign dropped": Planted("exp", _after(backward=lambda y, g: g.abs())),
    "the tangent's sign dropped": Planted("exp", _before(forward=lambda x, t: t.abs())),
    "doubled from 32 entries up": Planted(
        "log_softmax", _before(backward=_times(2, lambda x: x.shape[-1] >= 32))
    ),
}

# The same means with no fault in them, which must pass for a catch to mean anything.
CONTROLS = {
    f"{each.op} with its rules kept": Planted(each.op, _before(), each.module)
    for each in REGRESSIONS.values()
}
