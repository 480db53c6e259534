"""A function from arrays to a list of results, with its derivatives, each compiled once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.realsize.subject import Cotangents


class Differentiated:
    def __init__(
        self, function: Callable[..., list[Any]], moving: list[int], compile: Callable[..., Any]
    ) -> None:
        """`moving` are the places of the arrays that get a gradient."""
        self._function, self._moving = function, moving
        self.forward = compile(lambda arrays: function(*arrays))
        self.push = compile(self._push)
        self._both = compile(self._pull)
        self._has_pulled = False

    def _of_some(self, arrays: list[Any], places: list[int], moved: list[Any]) -> list[Any]:
        given = dict(zip(places, moved, strict=True))
        return self._function(*(given.get(*each) for each in enumerate(arrays)))

    def _pull(self, arrays: list[Any], seeds: list[Any]) -> tuple[list[Any], list[Any]]:
        """A complex gradient is the direction of ascent, as in torch, and not its conjugate."""
        function = partial(self._of_some, arrays, self._moving)
        results, pull = jax.vjp(function, [arrays[k] for k in self._moving])
        (gradients,) = pull([jnp.conj(seed) for seed in seeds])
        return results, [jnp.conj(gradient) for gradient in gradients]

    def _push(self, arrays: list[Any], tangents: dict[int, Any]) -> Any:
        function = partial(self._of_some, arrays, [*tangents])
        return jax.jvp(function, ([arrays[k] for k in tangents],), ([*tangents.values()],))[1]

    def run(
        self, arrays: list[Any], results: Sequence[Any], cotangents: Cotangents | None
    ) -> tuple[list[Any], list[Any]]:
        """The results and the gradients. `results` need only their shapes and dtypes.

        One program serves both, so without cotangents it is used if it is there already.
        """
        if cotangents is None and not self._has_pulled:
            return self.forward(arrays), []
        seeds = []
        for place, result in enumerate(results):
            zeros = np.broadcast_to(np.zeros((), result.dtype), result.shape)
            seed = cotangents(place, zeros) if cotangents else None
            seeds.append(zeros if seed is None else seed)
        values, gradients = jax.block_until_ready(self._both(arrays, seeds))
        self._has_pulled = True
        return values, gradients if cotangents else []
