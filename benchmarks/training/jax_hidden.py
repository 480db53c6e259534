"""A squared geodesic loss. The optimiser zeroes NaNs, so the run only stalls."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

targets = jnp.eye(3)
directions = jnp.array([[2.0, 0, 0], [1, 1, 0], [0, 1, 1]])
optimizer = optax.chain(optax.zero_nans(), optax.sgd(0.1))


def angle_squared(v: jax.Array, target: jax.Array) -> jax.Array:
    cosine = v @ target / jnp.linalg.norm(v)
    return jnp.arccos(cosine) ** 2  # guilty: acos


@jax.jit
def train(directions: jax.Array, state: Any) -> Any:
    gradient = jax.grad(lambda v: jax.vmap(angle_squared)(v, targets).sum())(directions)
    update, state = optimizer.update(gradient, state)
    return directions + update, state


state = optimizer.init(directions)
for _ in range(20):
    directions, state = train(directions, state)
print(float(directions.sum()))
