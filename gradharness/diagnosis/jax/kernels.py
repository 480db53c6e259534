"""A function of JAX's arrays, run and differentiated on numpy's."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.diagnosis.record import Array


def to_array(thing: Any) -> Array:
    dtype = getattr(thing, "dtype", None)
    is_opaque = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.extended)
    return thing if is_opaque else np.asarray(thing, jnp.result_type(thing))


class JaxKernel:
    def __init__(self, function: Callable[..., Any], moving: Sequence[bool] = ()) -> None:
        """By default all floating inputs move."""
        self._function, self._moving = function, moving
        self._run, self._pull = jax.jit(self._outputs), jax.jit(self.gradients)

    def _outputs(self, *inputs: Any) -> list[Any]:
        return list(jax.tree.leaves(self._function(*inputs)))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*map(to_array, self._run(*inputs))]

    def gradients(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> dict[int, Any]:
        moving = self._moving or [jnp.issubdtype(x.dtype, jnp.inexact) for x in inputs]
        seeds = {k: x for k, x in enumerate(cotangents) if x is not None}

        def seeded_outputs(moved: dict[int, Any]) -> dict[int, Any]:
            outputs = self._outputs(*(moved.get(*each) for each in enumerate(inputs)))
            return {k: outputs[k] for k in seeds}

        _, pull = jax.vjp(seeded_outputs, {k: x for k, x in enumerate(inputs) if moving[k]})
        return dict(pull(seeds)[0])

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        found = self._pull(list(inputs), list(cotangents))
        return [to_array(found[k]) if k in found else None for k in range(len(inputs))]
