"""Linear algebra. The safe ops take small real square matrices, and torch gets all others.

Where torch raises for a singular or an indefinite matrix, its op runs too, for that error alone.
"""

import math
from typing import Any

import torch
from torch import Tensor

from gradharness.dropin.torch._autocast import Autocast
from gradharness.dropin.torch._twin import twin
from gradharness.safe import torch as safe

# In rows.
LARGEST_FOR_COFACTORS = 4
LARGEST_FOR_SPECTRA = 3


def fits(A: Tensor, largest: int = LARGEST_FOR_COFACTORS) -> bool:
    """Whether a safe op takes it. torch refuses half precision, so a drop-in does too."""
    is_square = A.dim() >= 2 and A.shape[-1] == A.shape[-2]
    return is_square and A.shape[-1] <= largest and A.dtype in (torch.float32, torch.float64)


@twin("linalg.det")
def linalg_det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    return safe.det(A) if fits(A) else NotImplemented


@twin("det")
def det(input: Tensor) -> Tensor:
    return linalg_det(input)


@twin("linalg.slogdet")
def linalg_slogdet(A: Tensor, *, out: Any = None) -> Any:
    return torch.return_types.linalg_slogdet(safe.slogdet(A)) if fits(A) else NotImplemented


@twin("slogdet")
def slogdet(input: Tensor, *, out: Any = None) -> Any:
    return torch.return_types.slogdet(safe.slogdet(input)) if fits(input) else NotImplemented


@twin("logdet")
def logdet(input: Tensor) -> Tensor:
    if not fits(input):
        return NotImplemented
    sign, logarithm = safe.slogdet(input)
    return torch.where(sign < 0, math.nan, logarithm)


@twin("linalg.inv", autocast=Autocast("linalg_inv"))
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    if not fits(A):
        return NotImplemented
    torch.linalg.inv(A.detach())
    return safe.inv(A)


@twin("inverse", autocast=Autocast("inverse"))
def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    return inv(input)


@twin("linalg.inv_ex", autocast=Autocast("linalg_inv_ex"))
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> Any:
    if not fits(A):
        return NotImplemented
    info = torch.linalg.inv_ex(A.detach(), check_errors=check_errors).info
    return torch.return_types.linalg_inv_ex((safe.inv(A), info))


def _solution(A: Tensor, B: Tensor, left: bool) -> Tensor:
    if B.dim() == 1 or B.shape == A.shape[:-1]:
        return safe.solve(A, B)
    # The safe op takes one right side at a time: a column of B, or a row for X A = B.
    if left:
        return safe.solve(A[..., None, :, :], B.mT).mT
    return safe.solve(A.mT[..., None, :, :], B)


@twin("linalg.solve", autocast=Autocast("linalg_solve"))
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    if not fits(A):
        return NotImplemented
    torch.linalg.solve(A.detach(), B.detach(), left=left)
    return _solution(A, B, left)


@twin("linalg.solve_ex", autocast=Autocast("linalg_solve_ex"))
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    if not fits(A):
        return NotImplemented
    info = torch.linalg.solve_ex(A.detach(), B.detach(), left=left, check_errors=check_errors).info
    return torch.return_types.linalg_solve_ex((_solution(A, B, left), info))


def _symmetric(A: Tensor, upper: bool) -> Tensor:
    """torch reads one triangle, yet spreads the gradient over both."""
    fixed = A.detach()
    lower = fixed.mT if upper else fixed
    mirrored = lower.tril() + lower.tril(-1).mT
    # The triangle that is not read may hold anything.
    return mirrored + torch.where(fixed.isfinite(), A - fixed, 0)


def _factor(A: Tensor, upper: bool) -> Tensor:
    lower = safe.cholesky(_symmetric(A, upper))
    return lower.mT if upper else lower


@twin("linalg.cholesky", autocast=Autocast("linalg_cholesky"))
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    if not fits(input):
        return NotImplemented
    torch.linalg.cholesky(input.detach(), upper=upper)
    return _factor(input, upper)


@twin("linalg.cholesky_ex", autocast=Autocast("linalg_cholesky_ex"))
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None
) -> Any:
    if not fits(input):
        return NotImplemented
    info = torch.linalg.cholesky_ex(input.detach(), upper=upper, check_errors=check_errors).info
    return torch.return_types.linalg_cholesky_ex((_factor(input, upper), info))


@twin("linalg.eigvalsh", autocast=Autocast("linalg_eigvalsh"))
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    if not fits(input, LARGEST_FOR_SPECTRA) or UPLO not in ("L", "U", "l", "u"):
        return NotImplemented
    return safe.eigvalsh(_symmetric(input, upper=UPLO in ("U", "u")))


@twin("linalg.svdvals", autocast=Autocast("linalg_svdvals"))
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """With a `driver` it is torch's."""
    return safe.svdvals(A) if driver is None and fits(A, LARGEST_FOR_SPECTRA) else NotImplemented
