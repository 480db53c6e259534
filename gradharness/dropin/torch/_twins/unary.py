"""Elementwise functions of one tensor."""

from collections.abc import Callable

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._twin import Function, keep_native, twin
from gradharness.dropin.torch._values import agreeing, nan_where_infinite, widened
from gradharness.safe import torch as safe

Unary = Callable[[Tensor], Tensor]


def _offer(
    real: Unary | None, *paths: str, complex: Unary | None = None, aten: str = ""
) -> Function:
    """Without a function for real or for complex tensors, torch's serves those."""

    def body(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        op = complex if input.is_complex() else real
        return NotImplemented if op is None else op(input)

    body.__qualname__ = paths[0]  # for the message about a wrong argument
    autocast = Autocast(aten) if aten else None
    return twin(*paths, autocast=autocast, complex=True, jagged=True)(body)


def _agreeing(op: Function, native: Function) -> Unary:
    return lambda x: agreeing(op(x), native(x.detach()), x)


def _nan_at_infinity(op: Function) -> Unary:
    return lambda x: nan_where_infinite(op(x), x)


keep_native("sin", "cos", "sign", "floor")

absolute = _offer(None, "abs", "absolute", complex=_agreeing(safe.complex_abs, torch.abs))
_offer(None, "angle", complex=_agreeing(safe.complex_angle, torch.angle))
_offer(None, "sgn", complex=_agreeing(safe.complex_sign, torch.sgn))

_offer(safe.sqrt, "sqrt", complex=_agreeing(safe.complex_sqrt, torch.sqrt))
_offer(safe.rsqrt, "rsqrt", aten="rsqrt")
_offer(safe.reciprocal, "reciprocal", aten="reciprocal")
_offer(safe.square, "square", aten="pow.Tensor_Scalar")

_offer(safe.exp, "exp", complex=_agreeing(safe.complex_exp, torch.exp), aten="exp")
_offer(safe.exp2, "exp2", "special.exp2")
_offer(safe.expm1, "expm1", "special.expm1", aten="expm1")
_offer(safe.log, "log", complex=_agreeing(safe.complex_log, torch.log), aten="log")
_offer(safe.log2, "log2", aten="log2")
_offer(safe.log10, "log10", aten="log10")
_offer(safe.log1p, "log1p", "special.log1p", aten="log1p")
_offer(safe.sigmoid, "sigmoid", "special.expit")
_offer(_agreeing(safe.entr, torch.special.entr), "special.entr")

_offer(safe.tan, "tan", aten="tan")
_offer(safe.asin, "asin", "arcsin", aten="asin")
_offer(safe.acos, "acos", "arccos", aten="acos")
_offer(safe.atan, "atan", "arctan")
_offer(_nan_at_infinity(safe.sinc), "sinc", "special.sinc")
_offer(safe.sinh, "sinh", aten="sinh")
_offer(safe.cosh, "cosh", aten="cosh")
_offer(safe.tanh, "tanh")
_offer(safe.asinh, "asinh", "arcsinh")
_offer(safe.acosh, "acosh", "arccosh")
_offer(safe.atanh, "atanh", "arctanh")

_offer(safe.erf, "erf", "special.erf")
_offer(safe.erfc, "erfc", "special.erfc")
_offer(safe.erfinv, "erfinv", "special.erfinv", aten="erfinv")
_offer(safe.erfcx, "special.erfcx")
_offer(safe.ndtr, "special.ndtr")
_offer(safe.ndtri, "special.ndtri")
_offer(safe.log_ndtr, "special.log_ndtr")
_offer(safe.lgamma, "lgamma", "special.gammaln")
_offer(_agreeing(safe.digamma, torch.digamma), "digamma", "special.digamma", "special.psi")
_offer(_nan_at_infinity(safe.i0), "i0", "special.i0")
_offer(safe.i0e, "special.i0e")
_offer(_nan_at_infinity(safe.i1), "special.i1")
_offer(safe.i1e, "special.i1e")


@twin("logit", "special.logit", jagged=True)
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    if eps is None or eps < 0:
        return safe.logit(input)
    if eps > 0.5:  # the bounds cross, so the result is flat
        return NotImplemented
    return safe.logit(safe.clip(widened(input), eps, 1 - eps)).to(input.dtype)


@twin("polygamma", "special.polygamma")
def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Above order 2 it is torch's."""
    if n not in (0, 1, 2):
        return NotImplemented
    return agreeing(safe.polygamma(input, n), torch.polygamma(n, input.detach()), input)
