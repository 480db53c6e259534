"""Elementwise functions of two or three operands, of which some may be Python numbers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import (
    FINITE,
    MODERATE,
    NONZERO,
    POSITIVE,
    OpenRange,
    if_within,
)
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.dropin.torch._values import agreeing, result_dtype, widened
from gradharness.safe import torch as safe

Operand: TypeAlias = Tensor | complex


def _is_complex(*operands: Operand) -> bool:
    return any(
        x.is_complex() if isinstance(x, Tensor) else isinstance(x, complex) for x in operands
    )


def _promoted(x: Any, y: Any) -> list[Tensor]:
    """Both as tensors of the result's dtype."""
    dtype, like = result_dtype(x, y), x if isinstance(x, Tensor) else y
    # By a product, since `full` refuses a number that overflows the dtype.
    return [
        z.to(dtype) if isinstance(z, Tensor) else like.new_ones((), dtype=dtype) * z for z in (x, y)
    ]


def _agreeing(op: Function, native: Function, x: Operand, y: Operand) -> Tensor:
    a, b = _promoted(x, y)
    if a.dtype == torch.complex32:
        return NotImplemented
    constants = [z.detach() if isinstance(z, Tensor) else z for z in (x, y)]
    return agreeing(op(a, b), native(*constants), a, b)


def _offer(
    op: Function, *paths: str, ordinary: tuple[OpenRange, ...] = (), jagged: bool = True
) -> Function:
    def body(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        return NotImplemented if _is_complex(input, other) else op(input, other)

    body.__qualname__ = paths[0]  # for the message about a wrong argument
    return twin(*paths, quick=if_within(*ordinary) if ordinary else None, jagged=jagged)(body)


def _offer_agreeing(
    op: Function, native: Function, *paths: str, ordinary: tuple[OpenRange, ...] = ()
) -> None:
    _offer(lambda x, y: _agreeing(op, native, x, y), *paths, ordinary=ordinary, jagged=False)


keep_native("maximum", "minimum", "clamp_min", "clamp_max")

_offer(safe.copysign, "copysign", ordinary=(NONZERO, FINITE))
_offer(safe.atan2, "atan2", "arctan2", ordinary=(MODERATE, NONZERO))
_offer(safe.logaddexp, "logaddexp", ordinary=(MODERATE, MODERATE))
_offer(safe.xlogy, "xlogy", "special.xlogy", ordinary=(MODERATE, POSITIVE))
_offer(safe.xlog1py, "special.xlog1py", ordinary=(MODERATE, OpenRange(-1)))
_offer_agreeing(safe.hypot, torch.hypot, "hypot", ordinary=(MODERATE, NONZERO))
_offer_agreeing(safe.gammainc, torch.igamma, "igamma", "special.gammainc")
_offer_agreeing(safe.gammaincc, torch.igammac, "igammac", "special.gammaincc")
# torch rounds both operands to the result's dtype first, which moves the jumps.
_offer(lambda x, y: safe.fmod(*_promoted(x, y)), "fmod", jagged=False)
_offer(lambda x, y: safe.remainder(*_promoted(x, y)), "remainder", jagged=False)


@twin("true_divide", quick=if_within(MODERATE, NONZERO), complex=True, jagged=True)
def true_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    if _is_complex(input, other):
        return _agreeing(safe.complex_divide, torch.div, input, other)
    # The safe op saves its result and torch's does not, so callers may write to torch's.
    return safe.divide(input, other).clone()


@twin("div", "divide", complex=True, jagged=True)
def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    # A rounded quotient is flat.
    return true_divide(input, other) if rounding_mode is None else NotImplemented


# torch takes these powers by the ops of their own, which differ from pow at -0 and -inf.
_POWERS = {2: safe.square, 0.5: safe.sqrt, -0.5: safe.rsqrt, -1: safe.reciprocal}


def _if_an_ordinary_power(
    native: Callable[[], Tensor], input: Operand, exponent: Operand, **_: Any
) -> Tensor | None:
    is_whole = isinstance(exponent, int | float) and exponent in (0, 1, 2, 3, 4)
    if is_whole:
        return if_within(MODERATE)(native, input)
    result = if_within(POSITIVE, OpenRange("-cancelling", "cancelling"))(native, input, exponent)
    return result if result is not None and POSITIVE.holds(result) else None


@twin(
    "pow",
    quick=_if_an_ordinary_power,
    autocast=Autocast("pow.Tensor_Tensor"),
    complex=True,
    jagged=True,
)
def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    if _is_complex(input, exponent):
        return _agreeing(safe.complex_pow, torch.pow, input, exponent)
    if not isinstance(exponent, Tensor):
        for power, op in _POWERS.items():
            if exponent == power:
                return op(input).clone()  # as in true_divide
    return safe.pow(input, exponent)


@twin("ldexp")
def ldexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    if not isinstance(other, Tensor):
        return NotImplemented
    if not other.is_floating_point():
        return safe.ldexp(input, other)
    dtype = result_dtype(input, other)
    x, n = widened(input.to(dtype)), widened(other.to(dtype))
    # The safe op takes a whole exponent, and has no gradient by it.
    whole = n.detach().nan_to_num(0, 0, 0).trunc()
    return (safe.ldexp(x, whole) * safe.exp2(n - whole)).to(dtype)


@twin("clamp", "clip", jagged=True)
def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """It is torch's, but between equal bounds, where torch passes a gradient on."""
    is_flat = isinstance(min, int | float) and isinstance(max, int | float) and min == max
    return safe.clip(input, min, max) if is_flat else NotImplemented
