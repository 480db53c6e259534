"""A ball with drag is simulated in a scan, and comes to rest at the top of its flight."""

import jax
import jax.numpy as jnp


def miss(drag: jax.Array) -> jax.Array:
    def advance(state: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        position, velocity = state
        speed = jnp.sqrt(jnp.dot(velocity, velocity))  # guilty: sqrt
        velocity = velocity - jnp.array([0, 0.25]) - drag * speed * velocity
        return jnp.stack([position + 0.1 * velocity, velocity]), position

    _, path = jax.lax.scan(advance, jnp.array([[0.0, 0.0], [0.0, 1.0]]), length=12)
    return (path[-1, 1] + 0.1) ** 2


drag, step = 0.0, jax.jit(jax.value_and_grad(miss))
for _ in range(20):
    loss, slope = step(drag)
    drag -= 0.1 * slope
print(float(loss))
