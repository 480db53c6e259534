"""`check_grads`: JAX's own, and then the check at real size."""

import inspect
from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import test_util

from gradharness.frameworks.jax import derivatives
from gradharness.gradchecks.judging import Derivative, Gradcheck
from gradharness.gradchecks.ledger import complaint
from gradharness.gradchecks.swapping import originals
from gradharness.realsize.drawing import generator
from gradharness.realsize.numbers import is_floating, like, signed

_MODES = {"rev": "reverse", "fwd": "forward", "lin": "forward"}


@wraps(test_util.check_grads, assigned=("__annotations__",))
def check_grads(*args: Any, **kwargs: Any) -> None:
    """As `jax.test_util.check_grads`, and also at other values, sizes and cotangents."""
    __tracebackhide__ = True
    given = inspect.signature(test_util.check_grads).bind(*args, **kwargs).arguments
    given["args"] = tuple(given["args"])
    with originals():
        test_util.check_grads(**given)
        arrays = jax.tree.map(jnp.asarray, given["args"])
        asked = given.get("modes", ("fwd", "rev"))
        modes = tuple(dict.fromkeys(mode for word, mode in _MODES.items() if word in asked))

        def derive(names: tuple[str, ...]) -> list[Derivative]:
            return [*_up_to(given["order"], Derivative(given["f"], arrays, names, modes))]

        rtol, atol = (_floor(given.get(name), arrays) for name in ("rtol", "atol"))
        call = Gradcheck("jax", "check_grads", given["f"], derive, len(arrays), rtol, atol)
        if text := complaint(call):
            raise AssertionError(text)


def _floor(tolerance: Any, arrays: Any) -> float:
    """JAX takes one number, or one for each dtype."""
    if not isinstance(tolerance, dict):
        return float(tolerance or 0)
    dtypes = {x.dtype for x in jax.tree.leaves(arrays)}
    return max((float(x) for kind, x in tolerance.items() if np.dtype(kind) in dtypes), default=0)


def _up_to(order: int, lower: Derivative) -> Iterator[Derivative]:
    yield lower
    if order < 2:
        return
    pairs = enumerate(map(jax.tree.leaves, lower.args))
    moving = [k for k, leaves in pairs if leaves and all(map(is_floating, leaves))]
    for mode in lower.modes:
        seeded = [lower.args[k] for k in moving]
        if mode == "reverse":
            seeded = [*filter(is_floating, jax.tree.leaves(lower.function(*lower.args)))]
        seeds = jax.tree.map(lambda x: like(signed(generator(0, x.shape), x), x), seeded)
        word = "cotangent" if mode == "reverse" else "tangent"
        higher = Derivative(
            partial(getattr(derivatives, mode), lower.function, moving, len(lower.args)),
            (*lower.args, *seeds),
            (*lower.names, *(f"{word}{len(lower.args) + k}" for k in range(len(seeds)))),
            lower.modes,
            " over ".join(filter(None, [mode, lower.route])),
        )
        yield from _up_to(order - 1, higher)
