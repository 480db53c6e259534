"""A classifier grows confident. The whole run is one scan."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

labels = jax.nn.one_hot(jnp.arange(48) % 3, 3)
inputs = jax.random.normal(jax.random.key(0), (48, 3)) * 0.3 + 4 * labels
optimizer = optax.adam(1.5)


def loss_of(w: jax.Array) -> jax.Array:
    logits = inputs @ w
    p = jax.nn.softmax(logits)
    entropy = jnp.where(p > 0, -p * jnp.log(p), 0).sum(-1)  # guilty: log
    return optax.softmax_cross_entropy(logits, labels).mean() + 0.1 * entropy.mean()


def train(carry: Any, _: None) -> Any:
    w, state = carry
    loss, gradient = jax.value_and_grad(loss_of)(w)
    update, state = optimizer.update(gradient, state)
    return (w + update, state), loss


w = jnp.zeros((3, 3))
_, losses = jax.lax.scan(train, (w, optimizer.init(w)), length=300)
print(float(losses[-1]))
