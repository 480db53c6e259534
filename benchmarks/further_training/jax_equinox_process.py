"""A Gaussian process in equinox, with a distance that is 0 on the diagonal."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax


class Matern(eqx.Module):
    lengths: jax.Array
    jitter: float = eqx.field(static=True)

    def __call__(self, x: jax.Array) -> jax.Array:
        scaled = x / self.lengths
        distance = jnp.sqrt(jnp.sum((scaled[:, None] - scaled) ** 2, -1))  # guilty: sqrt
        return (1 + distance) * jnp.exp(-distance) + self.jitter * jnp.eye(len(x))


def surprise(kernel: Matern, x: jax.Array) -> jax.Array:
    return -jax.scipy.stats.multivariate_normal.logpdf(x[:, 0], jnp.zeros(len(x)), kernel(x))


@eqx.filter_jit(donate="all-except-first")
def step(x: jax.Array, kernel: Matern, state: optax.OptState) -> tuple:
    loss, slope = eqx.filter_value_and_grad(surprise)(kernel, x)
    updates, state = optimizer.update(slope, state)
    return eqx.apply_updates(kernel, updates), state, loss


kernel, optimizer = Matern(jnp.ones(2), 1e-2), optax.adam(1e-2)
state, x = optimizer.init(kernel), jax.random.normal(jax.random.key(0), (9, 2))
for _ in range(4):
    kernel, state, loss = step(x, kernel, state)
print(loss)
