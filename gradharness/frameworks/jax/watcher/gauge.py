"""Telling whether arrays are finite, with one read from the device for all of them."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core
from jax._src.array import ArrayImpl

from gradharness.frameworks.jax.recorder.kernels import are_finite, is_floating

_is_inexact: dict[Any, bool] = {}


def floating_leaves(tree: Any) -> list[Any]:
    found = []
    for leaf in jax.tree.leaves(tree):
        if type(leaf) is not ArrayImpl:
            found += [leaf] if is_floating(leaf) else []
            continue
        if (dtype := leaf.aval.dtype) not in _is_inexact:
            _is_inexact[dtype] = is_floating(leaf)
        if _is_inexact[dtype]:
            found.append(leaf)
    return found


@jax.jit
def _norms(*arrays: Any) -> Any:
    return jnp.sqrt(jnp.stack([jnp.sum(jnp.abs(x).astype(jnp.float32) ** 2) for x in arrays]))


def measure(arrays: Sequence[Any]) -> tuple[list[float], list[int]]:
    """Their norms, and the places of those that are not finite."""
    sizes = np.asarray(_norms(*arrays)).tolist() if arrays else []
    if math.isfinite(sum(sizes)):
        return sizes, []
    return sizes, np.flatnonzero(~np.asarray(are_finite(arrays))).tolist()  # a norm may overflow


def unbatched(thing: Any) -> Any:
    """All the numbers of an array under an eager `vmap` or `shard_map`."""
    is_mapped = type(thing).__name__ in ("BatchTracer", "ShardMapTracer")
    return unbatched(thing.val) if is_mapped else thing


def is_traced(tree: Any) -> bool:
    return any(isinstance(x, core.Tracer) for x in jax.tree.leaves(tree))
