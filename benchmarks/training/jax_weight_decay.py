"""A penalty on the norm of each weight, with a bias that starts at 0. Buffers are donated."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (32, 4))
weights = {"w": jnp.ones((4, 2)), "b": jnp.zeros(2)}


def loss_of(weights: Any) -> Any:
    error = jnp.mean((x @ weights["w"] + weights["b"] - x[:, :2]) ** 2)
    penalty = jnp.linalg.norm(weights["b"])  # guilty: norm
    return error + 0.01 * penalty, error


@partial(jax.jit, donate_argnums=0, static_argnums=1)
def train(weights: Any, rate: float) -> Any:
    gradients, error = jax.grad(loss_of, has_aux=True)(weights)
    return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), error


for _ in range(20):
    weights, error = train(weights, 0.1)
print(float(error))
