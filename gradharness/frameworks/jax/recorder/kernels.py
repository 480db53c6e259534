"""A function of JAX's arrays, run and differentiated on numpy's."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.record.model import Array

_MOST_KERNELS = 1024


def to_array(thing: Any) -> Array:
    dtype = getattr(thing, "dtype", None)
    is_opaque = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.extended)
    return thing if is_opaque else np.asarray(thing, jnp.result_type(thing))


class JaxKernel:
    def __init__(self, function: Callable[..., Any], moving: Sequence[bool] = ()) -> None:
        """By default all floating inputs move."""
        self._function, self._moving = function, moving

    @cached_property
    def _run(self) -> Any:
        return jax.jit(self.outputs)

    @cached_property
    def _pull(self) -> Any:
        return jax.jit(self.gradients)

    def outputs(self, *inputs: Any) -> list[Any]:
        return list(jax.tree.leaves(self._function(*inputs)))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*map(to_array, self._run(*inputs))]

    def gradients(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> dict[int, Any]:
        moving = self._moving or [jnp.issubdtype(x.dtype, jnp.inexact) for x in inputs]
        seeds = {k: x for k, x in enumerate(cotangents) if x is not None}

        def seeded_outputs(moved: dict[int, Any]) -> dict[int, Any]:
            outputs = self.outputs(*(moved.get(*each) for each in enumerate(inputs)))
            return {k: outputs[k] for k in seeds}

        _, pull = jax.vjp(seeded_outputs, {k: x for k, x in enumerate(inputs) if moving[k]})
        return dict(pull(seeds)[0])

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        found = self._pull(list(inputs), list(cotangents))
        return [to_array(found[k]) if k in found else None for k in range(len(inputs))]


_kernels: dict[Any, JaxKernel] = {}


def kernel_for(function: Callable[..., Any], key: Any, moving: tuple[bool, ...]) -> JaxKernel:
    """Ops of one key share theirs, since each compiles."""
    if len(_kernels) > _MOST_KERNELS:
        _kernels.clear()
    with suppress(TypeError):  # a parameter has no hash
        if key is not None:
            return _kernels.setdefault((key, moving), JaxKernel(function, moving))
    return JaxKernel(function, moving)


def is_floating(thing: Any) -> bool:
    is_array = isinstance(thing, jax.Array | np.ndarray | np.generic | float)
    return is_array and bool(jnp.issubdtype(jnp.result_type(thing), jnp.inexact))


@jax.jit
def _are_finite(arrays: list[Any]) -> Any:
    return jnp.stack([jnp.isfinite(x).all() for x in arrays])


def are_finite(tree: Any) -> Any:
    """For each floating leaf."""
    return _are_finite([*filter(is_floating, jax.tree.leaves(tree))] or [0.0])
