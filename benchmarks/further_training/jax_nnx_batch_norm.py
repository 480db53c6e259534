"""flax's nnx with its Optimizer and batch norm, on a table with a missing value."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

keys = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(3, 4, rngs=keys), nnx.BatchNorm(4, rngs=keys), nnx.relu)
optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)


@nnx.jit
def step(model: nnx.Module, optimizer: nnx.Optimizer, table: dict) -> jax.Array:
    def loss_of(model: nnx.Module) -> jax.Array:
        income = jnp.log1p(table["income"])  # guilty: log1p
        return jnp.mean((model(jnp.stack([income, table["age"], table["age"] ** 2], 1)) - 1) ** 2)

    loss, slope = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, slope)
    return loss


draw = np.random.default_rng(0)
for k in range(6):
    table = {"income": draw.uniform(0, 9, 8), "age": draw.uniform(0, 1, 8)}
    table["income"][2] = -999 if k == 3 else 1
    loss = step(model, optimizer, table)
print(loss)
