"""The conversions of a rotation, which is stored as a unit quaternion."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation

from gradharness.dropin.jax._call import twin
from gradharness.dropin.jax._dtypes import widened
from gradharness.safe import jax as safe

# From 0.12, JAX's own code branches on it.
_UNIT: dict[str, Any] = {"degrees": int | np.bool_}


@twin(constants=_UNIT)
def from_rotvec(rotvec: Any, degrees: Any = False) -> jax.Array:
    vector = widened(rotvec)
    return safe.rotvec_to_quat(jnp.where(degrees, jnp.radians(vector), vector))


@twin()
def from_matrix(matrix: Any) -> jax.Array:
    matrix = widened(matrix)
    quat = safe.matrix_to_quat(matrix)
    # Of q and -q, the one that JAX picks.
    native = Rotation.from_matrix(jax.lax.stop_gradient(matrix)).quat
    return jnp.where((quat * native).sum(-1, keepdims=True) < 0, -quat, quat)


@twin(constants=_UNIT)
def as_rotvec(rotation: Rotation, degrees: Any = False) -> jax.Array:
    vector = safe.quat_to_rotvec(widened(rotation.quat))
    return jnp.where(degrees, jnp.degrees(vector), vector)


@twin()
def magnitude(rotation: Rotation) -> jax.Array:
    quat = widened(rotation.quat)
    return safe.rotation_distance(quat, jnp.array([0, 0, 0, 1], quat.dtype))
