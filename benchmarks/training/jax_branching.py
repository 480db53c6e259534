"""An eager loss with a Python branch, which standardises a signal that has gone flat."""

import jax
import jax.numpy as jnp


def loss_of(gains: jax.Array) -> jax.Array:
    signal = gains * (gains > 0) * jnp.arange(1.0, 5.0)
    if signal.max() > 100:
        return signal.sum()
    spread = jnp.std(signal)  # guilty: std
    return spread + jnp.sum(gains)


gains = jnp.ones(4)
for _ in range(12):
    loss, gradient = jax.value_and_grad(loss_of)(gains)
    gains = gains - 0.25 * gradient
print(float(loss + gains.sum()))
