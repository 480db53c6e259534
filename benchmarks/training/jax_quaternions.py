"""A small net is fitted to 16 unit quaternions, until one prediction is exact."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

keys = jax.random.split(jax.random.key(0), 4)
inputs, targets = jax.random.normal(keys[0], (16, 8)), jax.random.normal(keys[1], (16, 4))
targets /= jnp.linalg.norm(targets, axis=1, keepdims=True)
weights = {
    "in": jax.random.normal(keys[2], (8, 64)) / 3,
    "out": jax.random.normal(keys[3], (64, 4)) / 8,
}
optimizer = optax.adam(3e-3)


def loss_of(weights: Any) -> jax.Array:
    p = jnp.tanh(inputs @ weights["in"]) @ weights["out"]
    dot = jnp.sum(p / jnp.linalg.norm(p, axis=1, keepdims=True) * targets, axis=1)
    return jnp.arccos(jnp.abs(dot)).mean()  # guilty: acos


@jax.jit
def train(weights: Any, state: Any) -> Any:
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


state = optimizer.init(weights)
for _ in range(1500):
    weights, state, loss = train(weights, state)
print(float(loss))
