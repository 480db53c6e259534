"""Linear algebra. torch's own op serves a matrix whose rows are of moderate and like sizes.

Where torch raises for a singular or an indefinite matrix, its op runs too, for that error alone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._ordinary import (
    FINITE,
    MODERATE,
    POSITIVE,
    OpenRange,
    limits_of,
    may_look,
)
from gradharness.dropin.torch._twin import Function, twin
from gradharness.safe import torch as safe
from gradharness.safe._arrays import determinants, spectra
from gradharness.safe._wiring.compositions import on_whole_arrays
from gradharness.safe._wiring.torch_arrays import TORCH
from gradharness.safe._wiring.torch_deferred import with_hessian_of

_whole = partial(on_whole_arrays, TORCH)


def is_matrix(A: Tensor, square: bool = True) -> bool:
    """torch refuses half precision, so a drop-in does too."""
    has_its_shape = A.dim() >= 2 and (not square or A.shape[-1] == A.shape[-2])
    return has_its_shape and A.dtype in (torch.float32, torch.float64)


def _safe(name: str, A: Tensor) -> Any:
    """An unrolled formula would take long to compile."""
    is_compiled = torch.compiler.is_dynamo_compiling()
    return _whole(getattr(determinants, name), A) if is_compiled else getattr(safe, name)(A)


def _is_balanced(A: Tensor) -> bool:
    """Then pivoting needs no scaling."""
    if not is_matrix(A, square=False):
        return False
    least, most = torch.stack(A.detach().abs().amax(-1).aminmax()).tolist()
    limits = limits_of(A.dtype)
    return bool(max(limits.small, most / limits.cancelling**2) < least and most < limits.large)


def _if_balanced(wanted: OpenRange, member: int | None = None) -> Function:
    """And if the result, or that member of it, is within the range."""

    def quick(native: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
        A, *sides = (x for x in (*args, *kwargs.values()) if isinstance(x, Tensor))
        if not (_is_balanced(A) and all(map(MODERATE.holds, sides))):
            return None
        result = native()
        return result if wanted.holds(result if member is None else result[member]) else None

    return quick


@twin("linalg.det")
def linalg_det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    if not is_matrix(A):
        return NotImplemented
    if may_look(A) and _is_balanced(A):
        # Even from a tiny pivot the gradient is right, though the Hessian is not.
        result, small = torch.linalg.det(A), limits_of(A.dtype).small
        if OpenRange(small**3, small**-3, of_sizes=True).holds(result):
            return with_hessian_of(safe.det, result, A)
    return _safe("det", A)


@twin("det")
def det(input: Tensor) -> Tensor:
    return linalg_det(input)


@twin("linalg.slogdet", quick=_if_balanced(FINITE, 1))
def linalg_slogdet(A: Tensor, *, out: Any = None) -> Any:
    return (
        torch.return_types.linalg_slogdet(_safe("slogdet", A)) if is_matrix(A) else NotImplemented
    )


@twin("slogdet", quick=_if_balanced(FINITE, 1))
def slogdet(input: Tensor, *, out: Any = None) -> Any:
    return (
        torch.return_types.slogdet(_safe("slogdet", input)) if is_matrix(input) else NotImplemented
    )


@twin("logdet", quick=_if_balanced(FINITE))
def logdet(input: Tensor) -> Tensor:
    if not is_matrix(input):
        return NotImplemented
    sign, logarithm = _safe("slogdet", input)
    return torch.where(sign < 0, math.nan, logarithm)


def _raising(native: Function, *args: Tensor, **kwargs: Any) -> None:
    """As torch does. A compiled graph would pay for the factorisation twice, so it gives NaN."""
    if not torch.compiler.is_dynamo_compiling():
        native(*(x.detach() for x in args), **kwargs)


@twin("linalg.inv", autocast=Autocast("linalg_inv"), quick=_if_balanced(MODERATE))
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    if not is_matrix(A):
        return NotImplemented
    _raising(torch.linalg.inv, A)
    return _safe("inv", A)


@twin("inverse", autocast=Autocast("inverse"))
def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return inv(input)


@twin("linalg.inv_ex", autocast=Autocast("linalg_inv_ex"), quick=_if_balanced(MODERATE, 0))
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> Any:
    if not is_matrix(A):
        return NotImplemented
    info = torch.linalg.inv_ex(A.detach(), check_errors=check_errors).info
    return torch.return_types.linalg_inv_ex((_safe("inv", A), info))


def _solution(A: Tensor, B: Tensor, left: bool) -> Tensor:
    if B.dim() == 1 or B.shape == A.shape[:-1]:
        return _whole(determinants.solve, A, B[..., None])[..., 0]
    return _whole(determinants.solve, A, B) if left else _whole(determinants.solve, A.mT, B.mT).mT


@twin("linalg.solve", autocast=Autocast("linalg_solve"), quick=_if_balanced(MODERATE))
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    if not is_matrix(A) or A.dtype != B.dtype:
        return NotImplemented
    _raising(torch.linalg.solve, A, B, left=left)
    return _solution(A, B, left)


@twin("linalg.solve_ex", autocast=Autocast("linalg_solve_ex"), quick=_if_balanced(MODERATE, 0))
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    if not is_matrix(A):
        return NotImplemented
    info = torch.linalg.solve_ex(A.detach(), B.detach(), left=left, check_errors=check_errors).info
    return torch.return_types.linalg_solve_ex((_solution(A, B, left), info))


def _symmetric(A: Tensor, upper: bool) -> Tensor:
    """torch reads one triangle, yet spreads the gradient over both."""
    fixed = A.detach()
    lower = fixed.mT if upper else fixed
    mirrored = lower.tril() + lower.tril(-1).mT
    # The triangle that is not read may hold anything.
    change = torch.where(fixed.isfinite(), A - fixed, 0)
    return mirrored + (change + change.mT) / 2


def _factor(A: Tensor, upper: bool) -> Tensor:
    lower = _whole(determinants.cholesky, _symmetric(A, upper))
    return lower.mT if upper else lower


def _if_factored(native: Callable[[], Any], *_: Any, **__: Any) -> Any:
    result = native()
    factor, info = result if isinstance(result, tuple) else (result, None)
    is_sound = POSITIVE.holds(factor.diagonal(0, -2, -1)) and (info is None or not info.any())
    return result if is_sound else None


@twin("linalg.cholesky", autocast=Autocast("linalg_cholesky"), quick=_if_factored)
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    if not is_matrix(input):
        return NotImplemented
    _raising(torch.linalg.cholesky, input, upper=upper)
    return _factor(input, upper)


@twin("linalg.cholesky_ex", autocast=Autocast("linalg_cholesky_ex"), quick=_if_factored)
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None
) -> Any:
    if not is_matrix(input):
        return NotImplemented
    info = torch.linalg.cholesky_ex(input.detach(), upper=upper, check_errors=check_errors).info
    return torch.return_types.linalg_cholesky_ex((_factor(input, upper), info))


def of_a_spectrum(native: Function, careful: Function, A: Tensor) -> Tensor:
    """torch's gradient is right at a balanced matrix, but its Hessian is NaN where values meet."""
    if may_look(A) and _is_balanced(A):
        return with_hessian_of(careful, native(A), A)
    result: Tensor = careful(A)
    return result


@twin("linalg.eigvalsh", autocast=Autocast("linalg_eigvalsh"))
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    if not is_matrix(input) or UPLO not in ("L", "U", "l", "u"):
        return NotImplemented

    def careful(A: Tensor) -> Any:
        return _whole(spectra.eigvalsh, _symmetric(A, upper=UPLO in ("U", "u")))

    return of_a_spectrum(partial(torch.linalg.eigvalsh, UPLO=UPLO), careful, input)


@twin("linalg.svdvals", autocast=Autocast("linalg_svdvals"))
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    if driver is not None or not is_matrix(A, square=False):
        return NotImplemented
    return of_a_spectrum(torch.linalg.svdvals, partial(_whole, spectra.svdvals), A)


def nuclear_norm(A: Tensor) -> Tensor:
    native = partial(torch.linalg.matrix_norm, ord="nuc")
    return of_a_spectrum(native, partial(_whole, spectra.nuclear_norm), A)
