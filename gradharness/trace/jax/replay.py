"""One equation of a jaxpr, alone and on numbers."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.floats import Floats
from gradharness.trace.path import Replay


def bind(equation: Any, inputs: Sequence[Any]) -> list[Any]:
    primitive = equation.primitive
    result = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def results_of(equation: Any, inputs: Sequence[np.ndarray]) -> list[Any]:
    """On the CPU. There are none if it cannot run there, or if they would prove nothing."""
    if not all(np.isfinite(x.astype(float)).all() for x in inputs):
        return []
    try:
        with jax.default_device(jax.devices("cpu")[0]):
            results = bind(equation, inputs)
    except Exception:
        return []
    # JAX clears the other triangle in its next step.
    return [np.tril(results[0])] if equation.primitive.name == "cholesky" else results


def replay_of(equation: Any) -> Replay:
    dtypes = [atom.aval.dtype for atom in equation.invars]
    moving = [k for k, dtype in enumerate(dtypes) if jnp.issubdtype(dtype, jnp.floating)]

    def replay(inputs: list[Floats], cotangents: list[Floats]) -> tuple[list[Floats], list[Floats]]:
        args = [np.asarray(x).astype(dtype) for x, dtype in zip(inputs, dtypes, strict=True)]

        def function(moved: dict[int, Any]) -> list[Any]:
            return bind(equation, [moved.get(*each) for each in enumerate(args)])

        with jax.enable_x64(np.float64 in dtypes), jax.debug_nans(False), jax.debug_infs(False):
            outputs, pull = jax.vjp(function, {k: jnp.asarray(args[k]) for k in moving})
            seeds = [
                seed.astype(x.dtype)
                if jnp.issubdtype(x.dtype, jnp.floating)
                else np.zeros(x.shape, jax.dtypes.float0)
                for x, seed in zip(outputs, cotangents, strict=True)
            ]
            (gradients,) = pull(seeds)
        whole = [gradients.get(k, np.zeros(x.shape)) for k, x in enumerate(args)]
        return [np.asarray(x, float) for x in outputs], [np.asarray(x, float) for x in whole]

    return replay
