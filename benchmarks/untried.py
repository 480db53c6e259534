"""Library functions that nobody chose: drawn by a seed from all that take one of a few examples.

`python -m benchmarks.untried SEED` makes another draw. Failures are printed, to be audited.
"""

import importlib
import inspect
import random
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.measuring import Row
from benchmarks.pairs import Twin
from benchmarks.real import LIBRARIES
from benchmarks.tracing import functions_of
from benchmarks.verdicts import checked, names

COUNT = 100
_TORCH = (
    *("kornia.color", "kornia.enhance", "kornia.filters", "kornia.losses", "kornia.metrics"),
    *("kornia.geometry.conversions", "kornia.geometry.transform", "kornia.geometry.linalg"),
    *("kornia.geometry.subpix", "kornia.feature.responses", "torchmetrics.functional.regression"),
    *("torchmetrics.functional.image", "torchmetrics.functional.audio"),
    "torchmetrics.functional.pairwise",
)
_JAX = ("optax.losses", "optax.projections", "jax.scipy.signal", "jax.scipy.linalg")
_IMAGE, _ROWS = (2, 3, 24, 20), (48, 32)
_SHAPES = (_ROWS, _IMAGE, (64, 3), (64, 4), (32, 3, 3), (24, 24), (400,))


def examples() -> Iterator[list[Any]]:
    """One or two arrays, and perhaps a window's size. Images lie between 0 and 1."""
    draw = np.random.default_rng(0)
    for rest in ([], [3], [(3, 3), (1.5, 1.5)], [0.6]):
        for count in (1, 2):
            for shape in _SHAPES:
                numbers = (
                    draw.uniform(0.05, 0.95, (count, *shape))
                    if shape == _IMAGE
                    else draw.normal(size=(count, *shape))
                )
                yield [*numbers.astype(np.float32), *rest]


def in_torch(function: Callable[..., Any], args: list[Any]) -> tuple[Any, ...] | None:
    """The example, if a plain step gives finite numbers and a gradient."""
    import torch

    like = [torch.tensor(x, requires_grad=True) if isinstance(x, np.ndarray) else x for x in args]
    result = function(*like)
    (gradient,) = torch.autograd.grad(result.square().sum(), like[0])
    is_sound = result.isfinite().all() and gradient.isfinite().all() and gradient.any()
    return tuple(x.detach() if torch.is_tensor(x) else x for x in like) if is_sound else None


def in_jax(function: Callable[..., Any], args: list[Any]) -> tuple[Any, ...] | None:
    import jax
    import jax.numpy as jnp

    first, *rest = like = [jnp.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    step = jax.jit(jax.value_and_grad(lambda x: jnp.square(function(x, *rest)).sum()))
    value, gradient = step(first)
    return (
        tuple(like) if jnp.isfinite(value) & jnp.isfinite(gradient).all() & gradient.any() else None
    )


def candidates(seed: int) -> Iterator[tuple[str, Twin]]:
    tried = {name for library in LIBRARIES for name in functions_of(library)}
    pool = {
        function: (f"{module}.{name}", in_torch if module in _TORCH else in_jax)
        for module in (*_TORCH, *_JAX)
        for name, function in sorted(vars(importlib.import_module(module)).items())
        if not name.startswith("_") and name not in tried and _is_defined_in(module, function)
    }
    for function in random.Random(seed).sample(list(pool), len(pool)):
        name, adapt = pool[function]
        for args in examples():
            try:
                like = adapt(function, args)
            except Exception:
                continue
            if like:
                yield name, Twin(function, like)
                break


def _is_defined_in(module: str, function: Any) -> bool:
    is_function = callable(function) and inspect.isfunction(inspect.unwrap(function))
    return is_function and function.__module__.partition(".")[0] == module.partition(".")[0]


def measure(seed: int = 1) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    every = []
    for name, twin in islice(candidates(seed), COUNT):
        every.append(each := checked(name, twin))
        print(
            f"{name}: {each.seconds:.1f} s\n{each.failure or each.refusal}".strip(), file=sys.stderr
        )
    refused = [each for each in every if each.refusal]
    yield Row(
        "Refused",
        f"{len(refused)} of {len(every)}{names(refused)}",
        "≤ 2%",
        50 * len(refused) <= len(every),
    )
    yield Row("Failing", str(sum(bool(each.failure) for each in every)))
    median, longest = (of(each.seconds for each in every) for of in (statistics.median, max))
    yield Row(
        "CPU time", f"median {median:.1f} s, longest {longest:.0f} s", "median ≤ 2 s", median <= 2
    )


if __name__ == "__main__":
    print(*measure(int(sys.argv[1])), sep="\n")
