"""JAX's vector ops, reductions and rotations, and the geometry that people write by hand."""

import jax
import jax.numpy as jnp
from jax.scipy.spatial.transform import Rotation

from gradharness.backends import traps
from gradharness.backends.table import Idiom

NATIVE = {
    # Vectors
    "norm_l1": lambda v: jnp.linalg.norm(v, ord=1, axis=-1),
    "norm_inf": lambda v: jnp.linalg.norm(v, ord=jnp.inf, axis=-1),
    # Reductions
    "logsumexp": lambda v: jax.nn.logsumexp(v, axis=-1),
    "softmax": lambda v: jax.nn.softmax(v, axis=-1),
    "prod": lambda v: jnp.prod(v, axis=-1),
    "std": lambda v, correction: jnp.std(v, axis=-1, correction=correction),
    "amax": lambda v: jnp.max(v, axis=-1),
    # Rotations
    "rotvec_to_quat": lambda v: Rotation.from_rotvec(v).as_quat(),
    "rotvec_to_matrix": lambda v: Rotation.from_rotvec(v).as_matrix(),
    "quat_to_rotvec": lambda q: Rotation.from_quat(q).as_rotvec(),
}


def length(v: jax.Array) -> jax.Array:
    return jnp.linalg.norm(v, axis=-1)


def cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    return (a * b).sum(-1) / (length(a) * length(b))


def half_angle_quaternion(v: jax.Array) -> jax.Array:
    angle = length(v)[..., None]
    return jnp.concatenate([v / angle * jnp.sin(angle / 2), jnp.cos(angle / 2)], -1)


def rodrigues(v: jax.Array) -> jax.Array:
    angle = length(v)[..., None, None]
    identity = jnp.eye(3, dtype=v.dtype)
    k = jnp.linalg.cross(identity, v[..., None, :] / angle)
    return identity + jnp.sin(angle) * k + (1 - jnp.cos(angle)) * (k @ k)


def acos_rotvec(q: jax.Array) -> jax.Array:
    q = jnp.where(q[..., 3:] < 0, -q, q)
    w = q[..., 3:]
    return 2 * jnp.acos(w) * q[..., :3] / jnp.sqrt(1 - w * w)


IDIOMS = {
    "normalize.divide": Idiom(
        lambda v, eps: v / length(v)[..., None], traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "distance.sqrt_dot": Idiom(
        lambda a, b: jnp.sqrt(((a - b) ** 2).sum(-1)), traps.ROOT_OF_SQUARES
    ),
    "cosine_similarity.divide": Idiom(
        lambda a, b, eps: cosine(a, b), traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "angle_between.acos_dot": Idiom(lambda a, b: jnp.acos(cosine(a, b)), traps.ACOS_OF_COSINE),
    "angle_between.atan2_cross": Idiom(
        lambda a, b: jnp.atan2(length(jnp.linalg.cross(a, b)), (a * b).sum(-1)),
        traps.ROOT_OF_CROSS,
        lengths=(3,),
    ),
    "logsumexp.log_exp": Idiom(lambda v: jnp.log(jnp.exp(v).sum(-1)), traps.UNSHIFTED_EXPS),
    "softmax.quotient": Idiom(
        lambda v: jnp.exp(v) / jnp.exp(v).sum(-1)[..., None], traps.UNSHIFTED_EXPS
    ),
    "std.sqrt_var": Idiom(
        lambda v, correction: jnp.sqrt(v.var(-1, ddof=0)),
        traps.ROOT_OF_VARIANCE,
        params={"correction": 0.0},
    ),
    "rotvec_to_quat.divide": Idiom(half_angle_quaternion, traps.DIVIDES_BY_ANGLE),
    "rotvec_to_matrix.rodrigues": Idiom(rodrigues, traps.DIVIDES_BY_ANGLE),
    "quat_to_rotvec.acos": Idiom(acos_rotvec, traps.ACOS_OF_W),
}
