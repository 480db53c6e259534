"""An ensemble under vmap, each member trained by a scan. One starts on the pole."""

import jax
import jax.numpy as jnp


def loss_of(point: jax.Array) -> jax.Array:
    angle = jnp.arctan2(point[1], point[0])  # guilty: atan2
    return (angle - 1) ** 2 + (point @ point - 1) ** 2


@jax.jit
@jax.vmap
def train(start: jax.Array) -> jax.Array:
    def step(point: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        loss, slope = jax.value_and_grad(loss_of)(point)
        return point - 0.05 * slope, loss

    return jax.lax.scan(step, start, length=200)[1][-1]


print(train(jnp.array([[1.0, 0.5], [0.2, 1.0], [0.0, 0.0], [0.5, 0.5]])).sum())
