"""What people write by hand in JAX, beyond gradharness.backends.array_idioms."""

import jax
import jax.numpy as jnp

from gradharness.backends import traps
from gradharness.backends.table import Idiom


def rodrigues(v: jax.Array) -> jax.Array:
    angle = jnp.linalg.norm(v, axis=-1)[..., None, None]
    identity = jnp.eye(3, dtype=v.dtype)
    k = jnp.linalg.cross(identity, v[..., None, :] / angle)
    return identity + jnp.sin(angle) * k + (1 - jnp.cos(angle)) * (k @ k)


IDIOMS = {
    "norm.sqrt_dot": Idiom(lambda v: jnp.sqrt(jnp.vecdot(v, v)), traps.ROOT_OF_SQUARES),
    "log_sigmoid.composed": Idiom(lambda x: jnp.log(jax.nn.sigmoid(x)), traps.SIGMOID_UNDERFLOWS),
    "rotvec_to_matrix.rodrigues": Idiom(rodrigues, traps.DIVIDES_BY_ANGLE),
}
