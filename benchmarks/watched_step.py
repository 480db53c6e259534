"""`python -m benchmarks.watched_step MODEL WAY...` trains one of `MODELS` in each way.

It prints the median seconds of a step in each way, and then the peak memory of the process.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

_ROUNDS = 7
_SECONDS_IN_A_ROUND = 0.6
_STEPS_TO_SETTLE = 2  # a watch learns the model in its first step


def llama_step(width: int, layers: int, tokens: tuple[int, int]) -> Callable[[], object]:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": layers}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=512, num_attention_heads=4, **sizes))
    optimizer, batch = torch.optim.AdamW(model.parameters(), 1e-4), torch.randint(512, tokens)

    def step() -> None:
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()

    return step


def jax_step(is_donated: bool) -> Callable[[], object]:
    import jax
    import jax.numpy as jnp
    import optax

    key, optimizer, width = jax.random.key(0), optax.adam(1e-4), 64
    shapes = [(width, 3 * width), (width, 4 * width), (4 * width, width)]
    weights = [[jax.random.normal(key, shape) / 32 for shape in shapes] for _ in range(2)]
    batch, state = jax.random.normal(key, (4, 32, width)), [weights, optimizer.init(weights)]

    def loss_of(weights: Any, inputs: Any) -> Any:
        x = inputs
        for attention, up, down in weights:
            q, k, v = jnp.split(jax.nn.standardize(x) @ attention, 3, -1)
            x = x + jax.nn.softmax(q @ k.swapaxes(1, 2) / 8) @ v
            x = x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
        return jnp.mean((x - jnp.roll(inputs, 1, 1)) ** 2)

    @partial(jax.jit, donate_argnums=(0, 1) if is_donated else ())
    def train(weights: Any, moments: Any, inputs: Any) -> Any:
        loss, gradient = jax.value_and_grad(loss_of)(weights, inputs)
        updates, moments = optimizer.update(gradient, moments)
        return optax.apply_updates(weights, updates), moments, loss

    def step() -> None:
        *state[:], loss = train(*state, batch)
        loss.block_until_ready()

    return step


MODELS: dict[str, Callable[[], Callable[[], object]]] = {
    "small-llama": partial(llama_step, 64, 4, (4, 96)),
    "larger-llama": partial(llama_step, 256, 4, (8, 92)),
    "jax": partial(jax_step, is_donated=False),
    "jax-donating": partial(jax_step, is_donated=True),
}


def context(way: str) -> AbstractContextManager[Any]:
    if way == "watch":
        import gradharness

        return gradharness.watch("lasting")
    if way == "detect_anomaly":
        import torch

        return torch.autograd.set_detect_anomaly(True)
    if way == "idle_mode":  # the least that seeing each call from Python can cost
        import torch

        def pass_on(_: Any, func: Any, __: Any, args: Any = (), kwargs: Any = None) -> Any:
            return func(*args, **kwargs or {})

        return type("Idle", (torch.overrides.TorchFunctionMode,), {"__torch_function__": pass_on})()
    return nullcontext()


def main(model: str, *ways: str) -> None:
    step, times = MODELS[model](), {way: list[float]() for way in ways}
    for way in ways * _ROUNDS:
        with context(way):
            for _ in range(_STEPS_TO_SETTLE):
                step()
            end = time.perf_counter() + _SECONDS_IN_A_ROUND
            while (start := time.perf_counter()) < end:
                step()
                times[way].append(time.perf_counter() - start)
    print(
        *map(statistics.median, times.values()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
