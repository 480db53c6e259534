"""Special functions that JAX defines on more points, or for more parameters, than the safe ops."""

from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import special

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import floats, widened
from gradharness.dropin.jax._patches import Op, native_at, value_at
from gradharness.safe import jax as safe

_LARGEST_BETA_SHAPE = 10_000


@twin()
def entr(x: Any) -> jax.Array:
    x = widened(x)
    return value_at(x < 0, -jnp.inf, safe.entr, x)


@twin()
def rel_entr(p: Any, q: Any) -> jax.Array:
    p, q = floats(p, q)
    is_covered = (p >= 0) & (q >= 0) & jnp.isfinite(p) & jnp.isfinite(q)
    return value_at(~is_covered, special.rel_entr(p, q), safe.rel_entr, p, q)


@twin(only={"series_order": (3,)})
def log_ndtr(x: Any, series_order: int = 3) -> jax.Array:
    return safe.log_ndtr(widened(x))


@twin()
def digamma(x: Any) -> jax.Array:
    x = widened(x)
    return value_at(x == jnp.inf, jnp.inf, safe.digamma, x)


@twin(constants={"n": Integral, "m": Real})
def polygamma(order: Any, x: Any) -> Any:
    if not (isinstance(order, Real) and order in (0, 1, 2)):
        return NotImplemented
    x = floats(order, x)[1]
    return safe.polygamma(x, int(float(order))) if order else digamma.compute(x)


@twin()
def betaln(a: Any, b: Any) -> jax.Array:
    a, b = floats(a, b)
    is_covered = (a > 0) & (b > 0) & jnp.isfinite(a) & jnp.isfinite(b)
    return native_at(~is_covered, special.betaln, safe.betaln, a, b)


def _gamma_tail(op: Op, whole: float, a: Any, x: Any) -> jax.Array:
    """`whole` is the value where all the mass lies below x."""
    a, x = floats(a, x)
    is_whole = ((a == 0) & (x > 0)) | ((a > 0) & (x == jnp.inf))
    is_empty = (a == jnp.inf) & (x >= 0)
    value = jnp.select([is_whole, is_empty], [whole, 1 - whole], jnp.nan)
    return value_at(is_whole | is_empty | jnp.isnan(a), value, op, a, x)


@twin()
def gammainc(a: Any, x: Any) -> jax.Array:
    return _gamma_tail(safe.gammainc, 1.0, a, x)


@twin()
def gammaincc(a: Any, x: Any) -> jax.Array:
    return _gamma_tail(safe.gammaincc, 0.0, a, x)


@twin(constants={"a": Real, "b": Real})
def betainc(a: Any, b: Any, x: Any) -> Any:
    if not all(isinstance(p, Real) and 0 < float(p) <= _LARGEST_BETA_SHAPE for p in (a, b)):
        return NotImplemented
    return safe.betainc(floats(a, b, x)[2], float(a), float(b))
