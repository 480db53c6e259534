"""Running a step again, with each gradient in it calling back with what it takes to record it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core

from gradharness.frameworks.jax.recorder.kernels import are_finite
from gradharness.frameworks.jax.recorder.shards import simulating_shards
from gradharness.frameworks.jax.recorder.trace import record_of
from gradharness.record.model import Record

CALLING_BACK = jax.make_user_context(False)


@dataclass
class Gradients:
    """Those of one call."""

    count: int = 0
    first_bad: int | None = None  # of the last streak that is not finite
    ends_badly: bool = False
    had_finite_weights: bool = True  # at `first_bad`
    has_finite_weights: bool = True  # at the last
    make_record: Callable[[], Record] | None = None  # of `first_bad`, or else of the last


_gradients = Gradients()  # a program that calls back outlives its watch, in JAX's cache


@contextmanager
def tracing_again() -> Iterator[None]:
    with CALLING_BACK(True), simulating_shards():
        yield


@contextmanager
def listening() -> Iterator[Gradients]:
    global _gradients
    _gradients = Gradients()
    try:
        with tracing_again():
            yield _gradients
        jax.effects_barrier()
    finally:
        _gradients = Gradients()


def call_back(closed: Any, primals: Any, results: Any) -> None:
    """`closed` is the program of the function that was differentiated."""
    callback = partial(_called_back, closed.jaxpr, weight_names(primals))
    leaves = jax.tree.leaves(primals)
    flags = are_finite(results).all(), are_finite(leaves).all()
    jax.debug.callback(callback, *_failing_sample(*flags, closed.consts, leaves))


@jax.custom_batching.custom_vmap
def _failing_sample(*operands: Any) -> Any:
    """Under `vmap`, the batch is one step, for which its first bad sample stands."""
    return operands


@_failing_sample.def_vmap
def _of_a_batch(_: int, are_batched: Any, *operands: Any) -> Any:
    place = jnp.argmin(operands[0]) if are_batched[0] else 0
    own = jax.tree.map(
        lambda x, is_batched: x[place] if is_batched else x, operands, tuple(are_batched)
    )
    return _failing_sample(*own), jax.tree.map(lambda _: False, own)


def _called_back(
    jaxpr: Any, names: list[str], is_finite: Any, has_finite_weights: Any, consts: Any, args: Any
) -> None:
    own = _gradients
    is_new_streak = not (is_finite or own.ends_badly)
    if is_new_streak or own.first_bad is None:
        own.make_record = partial(record_of_program, jaxpr, consts, args, names)
    if is_new_streak:
        own.first_bad, own.had_finite_weights = own.count, bool(has_finite_weights)
    own.ends_badly, own.has_finite_weights = not is_finite, bool(has_finite_weights)
    own.count += 1


def weight_names(primals: Any) -> list[str]:
    paths = [path[1:] for path, _ in jax.tree.flatten_with_path(primals)[0]]
    return [
        jax.tree_util.keystr(x, simple=True, separator=".").removesuffix(".value") for x in paths
    ]


def _is_key(thing: Any) -> bool:
    return bool(jnp.issubdtype(getattr(thing, "dtype", float), jax.dtypes.prng_key))


def on_the_host(thing: Any) -> Any:
    """Without its sharding, which a replay on one device has no use for."""
    is_spread = isinstance(thing, jax.Array) and isinstance(thing.sharding, jax.NamedSharding)
    if is_spread and _is_key(thing):
        return jax.random.wrap_key_data(
            np.asarray(jax.random.key_data(thing)), impl=thing.dtype._impl
        )
    return np.asarray(thing) if is_spread else thing


def record_of_program(jaxpr: Any, consts: Any, args: Any, names: Sequence[str]) -> Record:
    pairs = zip(map(on_the_host, consts), jaxpr.constvars, strict=True)
    consts = [
        x if _is_key(v.aval) == _is_key(x) else jax.random.wrap_key_data(x, impl=v.aval.dtype._impl)
        for x, v in pairs
    ]
    args = [*map(on_the_host, args)]
    record = record_of(lambda *leaves: core.eval_jaxpr(jaxpr, consts, *leaves), args, names)
    for value in record.arguments:
        value.is_state = True
    return record
