"""`shard_map` on one device, as a `vmap` over the shards, so that its ops can be recorded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jax._src import core
from jax._src.shard_map import ShardMapPrimitive

# A key of JAX's caches, so that no program is traced for one purpose and run for the other.
_IS_SIMULATED = jax.make_user_context(False)
PLACEMENTS = ("reshard", "sharding_constraint", "mesh_cast")


@contextmanager
def simulating_shards() -> Iterator[None]:
    bind = ShardMapPrimitive.bind_with_trace

    def simulated(primitive: Any, trace: Any, args: Any, avals: Any, params: Any, /) -> Any:
        if not _IS_SIMULATED.value:  # another thread's
            return bind(primitive, trace, args, avals, params)
        mesh = params["mesh"]
        sizes = {x: mesh.shape[x] for x in mesh.axis_names if x in params["newly_manual_axes"]}

        def placed(array: Any, spec: Any) -> Any:
            if not mesh.explicit_axes:
                return array
            return jax.sharding.reshard(array, jax.NamedSharding(mesh.abstract_mesh, spec))

        with core.set_current_trace(trace):
            whole = [placed(x, jax.P()) for x in args]
            results, specs = _mapped(params["subfuns"][0], whole, params["in_specs"], sizes)
            return results.update([*map(placed, results, specs)])

    with _IS_SIMULATED(True), patch.object(ShardMapPrimitive, "bind_with_trace", simulated):
        yield


def without_a_mesh() -> AbstractContextManager[object]:
    context: AbstractContextManager[object] = jax.sharding.use_abstract_mesh(
        jax.sharding.AbstractMesh((), ())
    )
    return context


def unsharded(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters of a primitive, for arrays on one device."""
    own = {key: x for key, x in params.items() if key in ("sharding", "out_sharding")}
    return params | {key: None for key, x in own.items() if isinstance(x, jax.NamedSharding)}


def is_for_a_mesh(program: Any) -> bool:
    jaxpr = getattr(program, "jaxpr", program)
    shardings = (getattr(x.aval, "sharding", None) for x in (*jaxpr.invars, *jaxpr.outvars))
    return any(x is not None and not x.mesh.empty for x in shardings)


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
    return results.update(
        [_joined(*each, sizes) for each in zip(stacks, out_specs, strict=True)]
    ), out_specs


def _joined(stack: Any, spec: Any, sizes: dict[Any, int]) -> Any:
    """The stack has one leading axis for each of the mesh."""
    axes = _axes(spec, sizes)

    def part(chosen: dict[Any, int], left: list[tuple[Any, int]]) -> Any:
        if not left:
            return stack[tuple(chosen.get(name, 0) for name in sizes)]
        (name, axis), *rest = left
        return jnp.concatenate([part(chosen | {name: k}, rest) for k in range(sizes[name])], axis)

    return part({}, axes)
