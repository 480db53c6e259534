"""`python -m benchmarks.watched_step BACKEND WAY...` trains a small transformer in each way.

It prints the median seconds of a step in each way, and then the peak memory of the process.
"""

import resource
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from benchmarks.measuring import interleaved

BATCH, LENGTH, WIDTH, LAYERS = 8, 64, 256, 4
_STEPS = 3  # inside one watch


def torch_step() -> Callable[[], object]:
    import torch

    layer = torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, LAYERS)
    optimizer, x = torch.optim.Adam(model.parameters(), 1e-4), torch.randn(BATCH, LENGTH, WIDTH)

    def step() -> None:
        optimizer.zero_grad()
        (model(x) - x.roll(1, 1)).square().mean().backward()
        optimizer.step()

    return step


def jax_step() -> Callable[[], object]:
    import jax
    import jax.numpy as jnp
    import optax

    key, optimizer = jax.random.key(0), optax.adam(1e-4)
    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    weights = [[jax.random.normal(key, shape) / 32 for shape in shapes] for _ in range(LAYERS)]
    inputs, state = (
        jax.random.normal(key, (BATCH, LENGTH, WIDTH)),
        [weights, optimizer.init(weights)],
    )

    def loss_of(weights: Any) -> Any:
        x = inputs
        for attention, up, down in weights:
            q, k, v = jnp.split(jax.nn.standardize(x) @ attention, 3, -1)
            x = x + jax.nn.softmax(q @ k.swapaxes(1, 2) / 16) @ v
            x = x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
        return jnp.mean((x - jnp.roll(inputs, 1, 1)) ** 2)

    @jax.jit
    def train(weights: Any, moments: Any) -> Any:
        updates, moments = optimizer.update(jax.grad(loss_of)(weights), moments)
        return optax.apply_updates(weights, updates), moments

    def step() -> None:
        state[:] = jax.block_until_ready(train(*state))

    return step


def context(way: str) -> AbstractContextManager[Any]:
    if way == "watch":
        import gradharness

        return gradharness.watch()
    if way == "detect_anomaly":
        import torch

        return torch.autograd.set_detect_anomaly(True)
    return nullcontext()


def main(backend: str, *ways: str) -> None:
    step = torch_step() if backend == "torch" else jax_step()

    def steps(way: str) -> Callable[[], None]:
        def run() -> None:
            with context(way):
                for _ in range(_STEPS):
                    step()

        return run

    times = interleaved([*map(steps, ways)], 15)
    print(*(x / _STEPS for x in times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


main(*sys.argv[1:])
