"""An embedding is fitted to distances from a Gram matrix, without `jit`."""

import jax
import jax.numpy as jnp

points, embedding = jax.random.normal(jax.random.key(0), (2, 12, 3))
wanted = jnp.linalg.norm(points[:, None] - points, axis=-1)


def stress(embedding: jax.Array) -> jax.Array:
    gram = embedding @ embedding.T
    squares = jnp.sum(embedding**2, axis=1)
    distances = jnp.sqrt(squares[:, None] + squares - 2 * gram)  # guilty: sqrt
    return jnp.mean((distances - wanted) ** 2)


for _ in range(60):
    embedding = embedding - 0.5 * jax.grad(stress)(embedding)
print(float(stress(embedding)))
