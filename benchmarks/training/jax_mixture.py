"""A mixture's likelihood by hand, in a fori_loop. An outlier underflows every component."""

import jax
import jax.numpy as jnp

data = jnp.append(jnp.linspace(-2, 2, 400), 6.0)


def loss_of(theta: jax.Array) -> jax.Array:
    means, log_width = theta[:2], theta[2]
    logs = -0.5 * ((data[:, None] - means) * jnp.exp(-log_width)) ** 2 - log_width
    return -jnp.log(jnp.exp(logs).sum(1)).mean() + 3 * log_width  # guilty: log


def descend(_: int, theta: jax.Array) -> jax.Array:
    return theta - 0.02 * jax.grad(loss_of)(theta)


theta = jax.lax.fori_loop(0, 100, descend, jnp.array([-1.0, 1.0, 0.0]))
print(float(loss_of(theta)))
