"""flax's linen with a TrainState, dropout and a row that is masked whole."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState


class Pool(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        x = nn.Dropout(0.1, deterministic=False)(nn.Dense(8)(x))
        scores = jnp.where(mask, nn.Dense(1)(x)[..., 0], -jnp.inf)
        return jnp.einsum("bt,btd->bd", nn.softmax(scores), x)  # guilty: softmax


@jax.jit
def step(state: TrainState, x: jax.Array, mask: jax.Array) -> tuple[TrainState, jax.Array]:
    keys = {"dropout": jax.random.key(state.step)}
    loss, slope = jax.value_and_grad(
        lambda weights: jnp.mean(state.apply_fn(weights, x, mask, rngs=keys) ** 2)
    )(state.params)
    return state.apply_gradients(grads=slope), loss


x = jax.random.normal(jax.random.key(0), (3, 5, 4))
weights = Pool().init(jax.random.key(1), x, jnp.ones((3, 5), bool))
state = TrainState.create(apply_fn=Pool().apply, params=weights, tx=optax.adamw(1e-3))
for k in range(6):
    state, loss = step(state, x, jnp.arange(5) < jnp.array([[5], [3], [4 - k]]))
print(loss)
