"""L-BFGS with a line search, which tries points outside the domain."""

import jax
import jax.numpy as jnp
import optax


def barrier(x: jax.Array) -> jax.Array:
    return jnp.sum(30 * x - jnp.log(x) - jnp.sqrt(x))


@jax.jit
def step(x: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
    value, slope = optax.value_and_grad_from_state(barrier)(x, state=state)
    updates, state = solver.update(slope, state, x, value=value, grad=slope, value_fn=barrier)
    return optax.apply_updates(x, updates), state


solver, x = optax.lbfgs(), jnp.array([0.3, 0.5])
state = solver.init(x)
for _ in range(12):
    x, state = step(x, state)
print(barrier(x))
