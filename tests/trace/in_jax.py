"""Functions in JAX, each with a mended twin. `# guilty` marks the line at fault."""

import jax.numpy as jnp

from gradharness.safe import jax as safe


def squared_length(v):
    length = jnp.linalg.norm(v)  # guilty
    return length**2


def squared_length_mended(v):
    return jnp.sum(v * v)


def angle(y, x):
    rise = 2 * y
    return jnp.arctan2(rise, x)  # guilty


def angle_mended(y, x):
    return safe.atan2(2 * y, x)


def entropy_term(p):
    logarithm = jnp.log(p)  # guilty
    return jnp.where(p > 0, -p * logarithm, 0)


def entropy_term_mended(p):
    inside = jnp.where(p > 0, p, 1)
    return jnp.where(p > 0, -inside * jnp.log(inside), 0)


def divergence(x, y):
    log_x = jnp.log(x)  # guilty
    return x * (jnp.where(x == 0, 0, log_x) - jnp.log(y))


def divergence_mended(x, y):
    return safe.rel_entr(x, y)


def round_trip(x):
    power = jnp.exp(x)  # guilty
    return jnp.log(power)


def round_trip_mended(x):
    return x + 0.0


def nearest_orthogonal(a):
    u, _, vh = jnp.linalg.svd(a)  # guilty
    return u @ vh


def nearest_orthogonal_mended(a):
    side = jnp.where(a[0, 0] * a[1, 1] < a[0, 1] * a[1, 0], -1.0, 1.0)
    c, s = safe.normalize(jnp.stack([a[0, 0] + side * a[1, 1], a[1, 0] - side * a[0, 1]]))
    return jnp.array([[c, -side * s], [s, side * c]])


def zero_guard(x):
    is_zero = x == 0
    return jnp.where(is_zero, 0, x)  # guilty


def zero_guard_mended(x):
    return jnp.where(x == 0, x, x)
