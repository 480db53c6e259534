"""Missing labels behind a double where, and a metric that is NaN for an absent class."""

from typing import Any

import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (16, 3))
labels = jnp.where(x[:, 0] > 1, jnp.nan, x[:, 1])


def loss_of(w: jax.Array) -> Any:
    known = ~jnp.isnan(labels)
    errors = jnp.where(known, x @ w - jnp.where(known, labels, 0), 0)
    return jnp.mean(errors**2), jnp.mean(errors, where=labels > 100)


@jax.jit
def epoch(w: jax.Array) -> Any:
    def train(w: jax.Array, _: None) -> Any:
        gradient, metric = jax.grad(loss_of, has_aux=True)(w)
        return w - 0.1 * gradient, metric

    return jax.lax.scan(train, w, length=5)


w = jnp.ones(3)
for _ in range(6):
    w, metrics = epoch(w)
print(float(w.sum()))
