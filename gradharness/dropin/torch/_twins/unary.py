"""Elementwise functions of one tensor."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import (
    EXPONENT,
    MODERATE,
    NONZERO,
    POSITIVE,
    OpenRange,
    if_within,
)
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.dropin.torch._values import agreeing, nan_where_infinite, widened
from gradharness.safe import torch as safe

Unary = Callable[[Tensor], Tensor]


def _offer(
    real: Unary | None,
    ordinary: OpenRange | None,
    *paths: str,
    complex: Unary | None = None,
    aten: str = "",
) -> Function:
    """torch's op serves its ordinary range, and real or complex tensors that have no function."""

    def body(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        op = complex if input.is_complex() else real
        return NotImplemented if op is None else op(input)

    body.__qualname__ = paths[0]  # for the message about a wrong argument
    autocast = Autocast(aten) if aten else None
    quick = if_within(ordinary) if ordinary else None
    return twin(*paths, quick=quick, autocast=autocast, complex=True, jagged=True)(body)


def _agreeing(op: Function, native: Function) -> Unary:
    return lambda x: agreeing(op(x), native(x.detach()), x)


def _nan_at_infinity(op: Function) -> Unary:
    return lambda x: nan_where_infinite(op(x), x)


_UNIT = OpenRange(-1, 1)
_PROBABILITY = OpenRange("small", 1)

keep_native("sin", "cos", "sign", "floor")

absolute = _offer(None, None, "abs", "absolute", complex=_agreeing(safe.complex_abs, torch.abs))
_offer(None, None, "angle", complex=_agreeing(safe.complex_angle, torch.angle))
_offer(None, None, "sgn", complex=_agreeing(safe.complex_sign, torch.sgn))

_offer(safe.sqrt, POSITIVE, "sqrt", complex=_agreeing(safe.complex_sqrt, torch.sqrt))
_offer(safe.rsqrt, POSITIVE, "rsqrt", aten="rsqrt")
_offer(safe.reciprocal, NONZERO, "reciprocal", aten="reciprocal")
_offer(safe.square, MODERATE, "square", aten="pow.Tensor_Scalar")

_offer(
    safe.exp,
    OpenRange(-math.inf, "exponent"),
    "exp",
    complex=_agreeing(safe.complex_exp, torch.exp),
    aten="exp",
)
_offer(safe.exp2, OpenRange(-math.inf, "exponent"), "exp2", "special.exp2")
_offer(safe.expm1, OpenRange(-8, "exponent"), "expm1", "special.expm1", aten="expm1")
_offer(safe.log, POSITIVE, "log", complex=_agreeing(safe.complex_log, torch.log), aten="log")
_offer(safe.log2, POSITIVE, "log2", aten="log2")
_offer(safe.log10, POSITIVE, "log10", aten="log10")
_offer(safe.log1p, OpenRange(-1), "log1p", "special.log1p", aten="log1p")
sigmoid = _offer(safe.sigmoid, OpenRange("-large", 12), "sigmoid", "special.expit")
_offer(_agreeing(safe.entr, torch.special.entr), POSITIVE, "special.entr")

_offer(safe.tan, MODERATE, "tan", aten="tan")
_offer(safe.asin, _UNIT, "asin", "arcsin", aten="asin")
_offer(safe.acos, _UNIT, "acos", "arccos", aten="acos")
_offer(safe.atan, MODERATE, "atan", "arctan")
_offer(_nan_at_infinity(safe.sinc), None, "sinc", "special.sinc")
_offer(safe.sinh, EXPONENT, "sinh", aten="sinh")
_offer(safe.cosh, EXPONENT, "cosh", aten="cosh")
tanh = _offer(safe.tanh, OpenRange(-6, 6), "tanh")
_offer(safe.asinh, MODERATE, "asinh", "arcsinh")
_offer(safe.acosh, OpenRange(1), "acosh", "arccosh")
_offer(safe.atanh, _UNIT, "atanh", "arctanh")

_offer(safe.erf, MODERATE, "erf", "special.erf")
_offer(safe.erfc, MODERATE, "erfc", "special.erfc")
_offer(safe.erfinv, _UNIT, "erfinv", "special.erfinv", aten="erfinv")
_offer(safe.erfcx, None, "special.erfcx")
_offer(safe.ndtr, OpenRange(-3), "special.ndtr")
_offer(safe.ndtri, _PROBABILITY, "special.ndtri")
_offer(safe.log_ndtr, OpenRange(-6), "special.log_ndtr")
_offer(safe.lgamma, POSITIVE, "lgamma", "special.gammaln")
_offer(
    _agreeing(safe.digamma, torch.digamma), POSITIVE, "digamma", "special.digamma", "special.psi"
)
_offer(_nan_at_infinity(safe.i0), EXPONENT, "i0", "special.i0")
_offer(safe.i0e, MODERATE, "special.i0e")
_offer(_nan_at_infinity(safe.i1), None, "special.i1")
_offer(safe.i1e, None, "special.i1e")


@twin("logit", "special.logit", quick=if_within(_PROBABILITY), jagged=True)
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    if eps is None or eps < 0:
        return safe.logit(input)
    if eps > 0.5:  # the bounds cross, so the result is flat
        return NotImplemented
    return safe.logit(widened(input).clamp(eps, 1 - eps)).to(input.dtype)


@twin("polygamma", "special.polygamma", quick=if_within(MODERATE, OpenRange(0.01)))
def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Above order 2 it is torch's."""
    if n not in (0, 1, 2):
        return NotImplemented
    return agreeing(safe.polygamma(input, n), torch.polygamma(n, input.detach()), input)
