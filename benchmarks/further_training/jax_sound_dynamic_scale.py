"""flax's dynamic loss scale in float16, which overflows now and then."""

import jax
import jax.numpy as jnp
from flax.training.dynamic_scale import DynamicScale


def loss_of(w: jax.Array) -> jax.Array:
    return jnp.sum((w.astype(jnp.float16) - 3) ** 2).astype(jnp.float32)


@jax.jit
def step(w: jax.Array, scale: DynamicScale) -> tuple:
    scale, is_finite, loss, slope = scale.value_and_grad(loss_of)(w)
    return jnp.where(is_finite, w - 0.01 * slope, w), scale, loss, jnp.linalg.norm(slope)


w, scale = jnp.zeros(4), DynamicScale(growth_interval=3)
for _ in range(21):
    w, scale, loss, length = step(w, scale)
print(loss)
