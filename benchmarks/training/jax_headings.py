"""An ensemble of planners, trained under vmap. One of them stands still."""

import jax
import jax.numpy as jnp


def turning(path: jax.Array) -> jax.Array:
    moves = jnp.diff(path, axis=0)
    headings = jnp.arctan2(moves[:, 1], moves[:, 0])  # guilty: atan2
    return jnp.sum(jnp.diff(headings) ** 2)


paths = jax.random.normal(jax.random.key(0), (3, 5, 2)).at[1, 3:].set(1.0)
gradients = jax.jit(jax.vmap(jax.grad(turning)))
for _ in range(10):
    paths = paths - 0.001 * gradients(paths)
print(float(paths.sum()))
