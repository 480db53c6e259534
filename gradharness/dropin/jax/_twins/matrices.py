"""Linear algebra. The safe ops are unrolled, so larger matrices are left to JAX."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.safe import jax as safe

ROWS = 4
SPECTRAL_ROWS = 3


def is_small(a: Any, most: int) -> bool:
    rows, columns = jnp.shape(a)[-2:]
    return isinstance(rows, int) and rows == columns and rows <= most


def where_finite(op: Callable[..., Any], native: Callable[..., Any], *stacks: jax.Array) -> Any:
    """`op`, but `native` for a matrix that is not finite. The stacks are equally long."""
    is_finite = reduce(jnp.logical_and, [jnp.isfinite(a).all((-2, -1)) for a in stacks])

    def choose(if_finite: jax.Array, otherwise: jax.Array) -> jax.Array:
        within = tuple(range(is_finite.ndim, max(if_finite.ndim, otherwise.ndim)))
        return jnp.where(jnp.expand_dims(is_finite, within), if_finite, otherwise)

    # Each op gets an identity in place of the other's matrices, so that no NaN leaks.
    pairs = [(a, jnp.broadcast_to(jnp.eye(*a.shape[-2:], dtype=a.dtype), a.shape)) for a in stacks]
    results, structure = jax.tree.flatten(op(*(choose(a, eye) for a, eye in pairs)))
    others = jax.lax.cond(
        is_finite.all(),
        lambda: [jnp.zeros_like(result) for result in results],
        lambda: jax.tree.leaves(native(*(choose(eye, a) for a, eye in pairs))),
    )
    return structure.unflatten(list(map(choose, results, others)))


def _if_small(op: Callable[..., Any], native: Callable[..., Any], a: Any, most: int) -> Any:
    return where_finite(op, native, widened(a)) if is_small(a, most) else NotImplemented


def _from_lower_triangle(a: Any) -> jax.Array:
    return jnp.where(jnp.tri(a.shape[-1], dtype=bool), a, a.mT)


# SciPy's overwrite_a and check_finite only permit a shortcut, and JAX takes none.
@twin()
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _if_small(safe.det, jnp.linalg.det, a, ROWS)


@twin()
def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _if_small(safe.inv, jnp.linalg.inv, a, ROWS)


@twin()
def slogdet(a: Any, *, method: str | None = None) -> Any:
    return _if_small(safe.slogdet, jnp.linalg.slogdet, a, ROWS)


@twin()
def svdvals(x: Any, /) -> Any:
    return _if_small(safe.svdvals, jnp.linalg.svdvals, x, SPECTRAL_ROWS)


def _solve_columns(a: jax.Array, columns: jax.Array) -> jax.Array:
    return safe.solve(a[..., None, :, :], columns.mT).mT


@twin()
def solve(a: Any, b: Any) -> Any:
    if not is_small(a, ROWS):
        return NotImplemented
    a, b = floats(a, b)
    columns = b[:, None] if b.ndim == 1 else b
    batch = jnp.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    stacks = (jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, columns))
    result = where_finite(_solve_columns, jnp.linalg.solve, *stacks)
    return result[..., 0] if b.ndim == 1 else result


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


def _lower_factor(a: jax.Array) -> jax.Array:
    """As in JAX, the whole triangle is NaN unless the matrix is positive definite."""
    factor = safe.cholesky(a)
    is_definite = (factor.diagonal(0, -2, -1) > 0).all(-1)[..., None, None]
    return jnp.tril(factor + jnp.where(is_definite, 0, jnp.nan))


@twin()
def cholesky(a: Any, *, upper: bool = False, symmetrize_input: bool = True) -> Any:
    if not is_small(a, ROWS):
        return NotImplemented
    a = widened(a if symmetrize_input else _from_lower_triangle(a))
    factor = where_finite(_lower_factor, jnp.linalg.cholesky, a)
    return factor.mT if upper else factor


@twin()
def scipy_cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    a = jnp.asarray(a)
    return cholesky.compute(a if lower else a.mT, upper=not lower, symmetrize_input=False)


@twin()
def eigvalsh(a: Any, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Any:
    if not symmetrize_input:
        a = _from_lower_triangle(a.mT if UPLO == "U" else a)
    return _if_small(safe.eigvalsh, jnp.linalg.eigvalsh, a, SPECTRAL_ROWS)


@twin(constants={"eps": float})
def polar(
    a: Any,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> Any:
    a = jnp.asarray(a)
    if not is_small(a, SPECTRAL_ROWS):
        return NotImplemented
    if eps is not None or max_iterations is not None:
        raise NotImplementedError(
            "the safe polar does not iterate, so it does not support eps or max_iterations: "
            "leave them out, or call jax.scipy.linalg.polar itself"
        )
    a = widened(a)
    turn = safe.polar(a)
    left, right = (turn.mT, a) if side == "right" else (a, turn.mT)
    stretch = jnp.matmul(left, right, precision="highest")
    return turn, stretch / 2 + stretch.mT / 2
