"""`shard_map` on one device, as a `vmap` over the shards, so that the ops within can be recorded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jax._src import core
from jax._src.shard_map import ShardMapPrimitive

# A key of JAX's caches, so that no program is traced for one purpose and run for the other.
_IS_SIMULATED = jax.make_user_context(False)


@contextmanager
def simulating_shards() -> Iterator[None]:
    bind = ShardMapPrimitive.bind_with_trace

    def simulated(primitive: Any, trace: Any, args: Any, avals: Any, params: Any, /) -> Any:
        if not _IS_SIMULATED.value:  # another thread's
            return bind(primitive, trace, args, avals, params)
        mesh = params["mesh"]
        sizes = {x: mesh.shape[x] for x in mesh.axis_names if x in params["newly_manual_axes"]}
        with core.set_current_trace(trace), jax.sharding.use_abstract_mesh(_NO_MESH):
            return _mapped(params["subfuns"][0], args, params["in_specs"], sizes)

    with _IS_SIMULATED(True), patch.object(ShardMapPrimitive, "bind_with_trace", simulated):
        yield


_NO_MESH = jax.sharding.AbstractMesh((), ())


def _axes(spec: Any, sizes: dict[Any, int]) -> list[tuple[Any, int]]:
    """Each axis of the mesh that the spec names, with the array's axis that it splits."""
    groups = (x if isinstance(x, tuple) else (x,) for x in spec)
    return [(name, axis) for axis, names in enumerate(groups) for name in names if name in sizes]


def _mapped(
    body: Callable[..., Any], args: Any, specs: Sequence[Any], sizes: dict[Any, int]
) -> Any:
    returned = []

    def on_one_shard() -> list[Any]:
        shards = list(args)
        for k, spec in enumerate(specs):
            for name, axis in _axes(spec, sizes):
                length = shards[k].shape[axis] // sizes[name]
                start = jax.lax.axis_index(name) * length
                shards[k] = jax.lax.dynamic_slice_in_dim(shards[k], start, length, axis)
        returned.append(body(*shards).unpack_aux())
        return list(returned[0][0])

    run: Any = on_one_shard
    for name in reversed(sizes):
        run = jax.vmap(run, axis_name=name, axis_size=sizes[name])
    stacks = run()
    results, out_specs = returned[0]
    return results.update([_joined(*each, sizes) for each in zip(stacks, out_specs, strict=True)])


def _joined(stack: Any, spec: Any, sizes: dict[Any, int]) -> Any:
    """The stack has one leading axis for each of the mesh."""
    axes = _axes(spec, sizes)

    def part(chosen: dict[Any, int], left: list[tuple[Any, int]]) -> Any:
        if not left:
            return stack[tuple(chosen.get(name, 0) for name in sizes)]
        (name, axis), *rest = left
        return jnp.concatenate([part(chosen | {name: k}, rest) for k in range(sizes[name])], axis)

    return part({}, axes)
