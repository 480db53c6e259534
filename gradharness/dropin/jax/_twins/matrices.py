"""Linear algebra, by the safe ops on whole arrays, which take the same steps as JAX's own."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.safe import jax as safe
from gradharness.safe._arrays import determinants, spectra
from gradharness.safe._arrays.determinants import symmetric_part
from gradharness.safe._wiring.compositions import on_whole_arrays
from gradharness.safe._wiring.jax_arrays import JAX

whole = partial(on_whole_arrays, JAX)

_ROWS_IN_CLOSED_FORM = 3  # up to which JAX's own determinant factorises nothing


# SciPy's overwrite_a and check_finite only permit a shortcut, and JAX takes none.
@twin()
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    rows = jnp.shape(a)[-1]
    is_small = isinstance(rows, int) and rows <= _ROWS_IN_CLOSED_FORM
    return safe.det(widened(a)) if is_small else whole(determinants.det, a)


@twin()
def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return whole(determinants.inv, a)


@twin()
def slogdet(a: Any, *, method: str | None = None) -> Any:
    return whole(determinants.slogdet, a)


@twin()
def svdvals(x: Any, /) -> Any:
    return whole(spectra.svdvals, x)


@twin()
def solve(a: Any, b: Any) -> Any:
    a, b = floats(a, b)
    if b.ndim == 1:
        return whole(determinants.solve, a, b[:, None])[..., 0]
    return whole(determinants.solve, a, b)


@twin()
def scipy_solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Any:
    # Only with "pos" does JAX solve another way, from one triangle.
    return NotImplemented if assume_a == "pos" else solve.compute(a, b)


@twin()
def cholesky(a: Any, *, upper: bool = False, symmetrize_input: bool = True) -> Any:
    a = widened(a)
    factor = whole(determinants.cholesky, symmetric_part(a) if symmetrize_input else a)
    return factor.mT if upper else factor


@twin()
def scipy_cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    a = jnp.asarray(a)
    return cholesky.compute(a if lower else a.mT, upper=not lower, symmetrize_input=False)


@twin()
def eigvalsh(a: Any, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Any:
    a = widened(a)
    if symmetrize_input:
        return whole(spectra.eigvalsh, symmetric_part(a))
    # JAX reads one triangle, yet spreads the gradient over both. The other may hold anything.
    fixed = jax.lax.stop_gradient(a)
    lower = fixed.mT if UPLO == "U" else fixed
    mirrored = jnp.where(jnp.tri(a.shape[-1], dtype=bool), lower, lower.mT)
    return whole(
        spectra.eigvalsh, mirrored + symmetric_part(jnp.where(jnp.isfinite(a), a - fixed, 0))
    )


@twin(constants={"eps": float})
def polar(
    a: Any,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> Any:
    """`eps` and `max_iterations` only limit an iteration, and this has none."""
    a = widened(a)
    turn = whole(spectra.polar, a)
    left, right = (turn.mT, a) if side == "right" else (a, turn.mT)
    return turn, symmetric_part(jnp.matmul(left, right, precision="highest"))
