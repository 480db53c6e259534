"""Causal attention with -inf masks and dropout, and a best loss that starts at infinity."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (6, 8))
optimizer = optax.adamw(0.01)


def loss_of(w: jax.Array, key: jax.Array) -> jax.Array:
    scores = jnp.where(jnp.tri(6) > 0, x @ w @ x.T, -jnp.inf)
    kept = jax.random.bernoulli(key, 0.9, scores.shape)
    return jnp.mean((jax.nn.softmax(scores) * kept @ x - jnp.roll(x, 1, 0)) ** 2)


@jax.jit
def train(w: jax.Array, state: Any, best: jax.Array, key: jax.Array) -> Any:
    loss, gradient = jax.value_and_grad(loss_of)(w, key)
    update, state = optimizer.update(gradient, state, w)
    return w + update, state, jnp.minimum(best, loss), best


w, best = jnp.eye(8), jnp.inf
state = optimizer.init(w)
for key in jax.random.split(jax.random.key(1), 30):
    w, state, best, _ = train(w, state, best, key)
print(float(best), float(w.sum()))
