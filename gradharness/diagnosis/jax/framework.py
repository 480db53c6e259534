"""Diagnosing one call of a JAX function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.diagnosis.frameworks import Framework
from gradharness.diagnosis.jax.kernels import JaxKernel
from gradharness.diagnosis.jax.probes import prove_recorder
from gradharness.diagnosis.jax.recorder import record_of
from gradharness.diagnosis.record import Array, Record
from gradharness.diagnosis.reproducer import literal
from gradharness.errors import UsageError


def is_floating(thing: Any) -> bool:
    is_array = isinstance(thing, jax.Array | np.ndarray | np.generic | float)
    return is_array and bool(jnp.issubdtype(jnp.result_type(thing), jnp.inexact))


@jax.jit
def _are_finite(arrays: list[Any]) -> Any:
    return jnp.stack([jnp.isfinite(x).all() for x in arrays])


def are_finite(tree: Any) -> Any:
    """For each floating leaf."""
    return _are_finite([*filter(is_floating, jax.tree.leaves(tree))] or [0.0])


def evaluate(function: Callable[..., Any], args: Sequence[Any]) -> Callable[[], Record] | None:
    """By the first argument if that is a tree of weights, and else by every floating one."""
    prove_recorder()
    paths, structure = jax.tree.flatten_with_path(tuple(args))
    has_weights = bool(args) and not jax.tree_util.all_leaves([args[0]])
    chosen = [
        k
        for k, (path, x) in enumerate(paths)
        if is_floating(x) and not (has_weights and path[0].idx)
    ]
    labels = [
        f"argument {paths[k][0][0].idx}{jax.tree_util.keystr(paths[k][0][1:])}" for k in chosen
    ]
    moving = [jnp.asarray(paths[k][1]) for k in chosen]

    def loss_of(*arrays: Any) -> Any:
        given = dict(zip(chosen, arrays, strict=True))
        leaves = [given.get(k, leaf) for k, (_, leaf) in enumerate(paths)]
        results = jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))
        if not results or not is_floating(results[0]):
            raise UsageError("the loss function must return a floating array")
        return results[0]

    with jax.debug_nans(False), jax.debug_infs(False):
        loss, pull = jax.vjp(loss_of, *moving)
        is_finite = are_finite((loss, pull(jnp.ones_like(loss)))).all()
    return None if is_finite else partial(record_of, loss_of, moving, labels)


def reproducer(code: str, inputs: dict[str, Array], moving: Sequence[str], seed: float) -> str:
    lines = ["import jax", "import jax.numpy as jnp", ""]
    if any(array.dtype == np.float64 for array in inputs.values()):
        lines.append('jax.config.update("jax_enable_x64", True)')
    lines += [f'{name} = jnp.array({literal(x)}, "{x.dtype.name}")' for name, x in inputs.items()]
    if not moving:
        return "\n".join([*lines, f"print({code})", ""])
    names = ", ".join(moving)
    lines.append(f"result, pull = jax.vjp(lambda {names}: {code}, {names})")
    return "\n".join([*lines, f"print(result, *pull(jnp.full_like(result, {seed!r})))", ""])


def allowing(dtype: str) -> Any:
    return jax.enable_x64(dtype == "float64")


FRAMEWORK = Framework(evaluate, record_of, JaxKernel, reproducer, allowing=allowing)
