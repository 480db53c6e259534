"""An epidemic's rate, fitted through odeint to counts of which the first is 0."""

import jax
import jax.numpy as jnp
from jax.experimental.ode import odeint


def field(state: jax.Array, _: jax.Array, rate: jax.Array) -> jax.Array:
    healthy, ill, _ = state
    return jnp.array([-rate * healthy * ill, rate * healthy * ill - 0.3 * ill, 0.3 * ill])


def loss_of(rate: jax.Array) -> jax.Array:
    recovered = odeint(field, jnp.array([0.99, 0.01, 0.0]), jnp.arange(4.0), rate)[:, 2]
    counts = jnp.array([0.0, 0.004, 0.01, 0.02])
    return jnp.sum(recovered - counts * jnp.log(recovered))  # guilty: log


rate, step = jnp.array(0.8), jax.jit(jax.value_and_grad(loss_of))
for _ in range(4):
    loss, slope = step(rate)
    rate -= 0.1 * slope
print(loss)
