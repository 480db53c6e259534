"""One call of a drop-in.

The native op is traced but not run. So it refuses what it always refuses, in its own words, and
it states the dtypes of the result. The twin has only to compute the numbers.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.dropin.jax._dtypes import with_type_of

# Arguments of these names select a computation, and are never traced.
_OPTIONS = frozenset(
    """accuracy algorithm approximate assume_a axes axis check_finite debug deg dtype
    implementation include_initial is_causal keepdims local_window_size lower max_iterations method
    ord overwrite_a overwrite_b promote_integers return_residual return_sign reverse series_order
    side symmetrize_input UPLO upper""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Twin:
    """How safe ops compute a native op."""

    # Takes the native arguments. It returns NotImplemented to leave the call to the native op.
    compute: Callable[..., Any]
    takes_complex: bool = False
    # Arguments that stay plain numbers if they are of this type, and are traced otherwise.
    constants: Mapping[str, type] = field(default_factory=dict)
    # Options with the only values that are supported.
    only: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # For the method of a ufunc.
    reduce: "Twin | None" = None


# For an op that has nothing to mend. The drop-in is JAX's very function.
NATIVE = Twin(lambda *_, **__: NotImplemented)


def twin(**traits: Any) -> Callable[[Callable[..., Any]], Twin]:
    return lambda compute: Twin(compute, **traits)


def _hashable(option: Any) -> Any:
    if isinstance(option, np.ndarray | jax.Array):
        option = option.tolist()
    return tuple(map(_hashable, option)) if isinstance(option, list | tuple) else option


def _is_known_integer(value: Any) -> bool:
    is_known = isinstance(value, np.ndarray | jax.Array) and not isinstance(value, jax.core.Tracer)
    return is_known and value.ndim == 0 and jnp.issubdtype(value.dtype, jnp.integer)


def _split(arguments: Mapping[str, Any], twin: Twin) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those to trace, and those to compile for."""
    traced, fixed = {}, {}
    for name, value in arguments.items():
        kind = twin.constants.get(name)
        if name in _OPTIONS:
            fixed[name] = _hashable(value)
        elif kind and isinstance(value, kind):
            fixed[name] = value
        elif kind is Integral and _is_known_integer(value):
            fixed[name] = np.asarray(value)[()]
        elif getattr(value, "__jax_array__", None):
            traced[name] = value.__jax_array__()
        else:
            traced[name] = value
    return traced, fixed


def _applies(twin: Twin, inputs: list[Any], outputs: list[Any]) -> bool:
    """Whole numbers and empty arrays have no gradient to mend."""
    if any(np.size(x) == 0 for x in inputs):
        return False
    if not any(jnp.issubdtype(y.dtype, jnp.inexact) for y in outputs):
        return False
    dtypes = [jnp.result_type(x) for x in inputs] + [y.dtype for y in outputs]
    return twin.takes_complex or not any(jnp.issubdtype(d, jnp.complexfloating) for d in dtypes)


def _check_supported(options: Mapping[str, Any], twin: Twin, path: str) -> None:
    for name, supported in twin.only.items():
        if name in options and options[name] not in supported:
            raise NotImplementedError(
                f"the drop-in for {path} does not support {name}={options[name]!r}: "
                f"leave it out, or call {path} itself"
            )


def _placed_like(types: list[Any], compute: Callable[..., Any], arrays: Any) -> Any:
    """Explicit sharding has no rule to merge sharded axes, so the compiler places the steps."""
    shardings = [jax.typeof(x).sharding for x in jax.tree.leaves(arrays)]
    meshes = [sharding.mesh for sharding in shardings if any(sharding.spec)]
    if not meshes:
        return compute(arrays)
    with jax.sharding.use_abstract_mesh(meshes[0]):
        specs = [like.sharding.spec for like in types]
        return jax.sharding.auto_axes(compute, out_sharding=specs)(arrays)


def drop_in(native: Callable[..., Any], twin: Twin, path: str) -> Callable[..., Any]:
    """A function with the signature, the checks and the result types of `native`."""
    signature = inspect.signature(native)

    def run(traced: dict[str, Any], fixed: tuple[tuple[str, type, Any], ...]) -> Any:
        def apply(function: Callable[..., Any], arrays: dict[str, Any]) -> Any:
            bound = signature.bind_partial()
            bound.arguments.update(arrays, **{name: value for name, _, value in fixed})
            return function(*bound.args, **bound.kwargs)

        wanted = jax.eval_shape(lambda arrays: apply(native, arrays), traced)
        types, structure = jax.tree.flatten(wanted)
        if not _applies(twin, jax.tree.leaves(traced), types):
            return apply(native, traced)

        def compute(arrays: dict[str, Any]) -> list[jax.Array]:
            # The native op has held the caller to any stricter rules.
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                result = apply(twin.compute, arrays)
            return jax.tree.leaves(apply(native, arrays) if result is NotImplemented else result)

        results = _placed_like(types, compute, traced)
        return structure.unflatten(list(map(with_type_of, types, results)))

    run.__name__ = run.__qualname__ = path
    compiled = jax.jit(run, static_argnums=1, inline=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            traced, fixed = _split(signature.bind(*args, **kwargs).arguments, twin)
        except TypeError as error:
            raise TypeError(f"{path}: {error}") from error
        _check_supported(fixed, twin, path)
        # 2, 2.0 and np.int8(2) are equal, but do not promote alike.
        return compiled(traced, tuple((name, type(x), x) for name, x in fixed.items()))

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call
