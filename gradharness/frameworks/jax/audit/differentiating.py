"""From numpy arrays to JAX's answers. Scripts quote these, so they use nothing of ours."""

from typing import Any

import jax
import numpy as np

DEVICE = "cpu"  # a script sets its own


def native(array: Any, dtype: str) -> Any:
    return array if array.dtype.kind in "biuc" else array.astype(jax.numpy.dtype(dtype))


def floats(function: Any, *arrays: Any) -> Any:
    results = jax.tree.leaves(function(*map(jax.numpy.asarray, arrays)))
    results = [jax.numpy.stack([y.real, y.imag]) if y.dtype.kind == "c" else y for y in results]
    return [y for y in results if y.size and jax.numpy.issubdtype(y.dtype, np.floating)]


def values(function: Any, arrays: Any, dtype: str) -> Any:
    with jax.enable_x64(dtype == "float64"), jax.default_device(jax.devices(DEVICE)[0]):
        return [np.array(y, float) for y in function(*(native(x, dtype) for x in arrays))]


def reverse_mode(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    def loss(*args: Any) -> Any:
        pairs = zip(function(*args), seeds, strict=True)
        return sum((y * native(seed, dtype)).sum() for y, seed in pairs if seed.any())

    with jax.enable_x64(dtype == "float64"), jax.default_device(jax.devices(DEVICE)[0]):
        found = jax.grad(loss, moving)(*(native(x, dtype) for x in arrays))
    return {k: np.array(x, float) for k, x in zip(moving, found, strict=True)}


def forward_mode(function: Any, arrays: Any, dtype: str, moving: Any, seeds: Any) -> Any:
    args = [native(x, dtype) for x in arrays]

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        return function(*(given.get(k, x) for k, x in enumerate(args)))

    tangents = [native(seeds[k], dtype) for k in moving]
    with jax.enable_x64(dtype == "float64"), jax.default_device(jax.devices(DEVICE)[0]):
        found = jax.jvp(of_moving, [args[k] for k in moving], tangents)[1]
    return [np.array(y, float) for y in found]
