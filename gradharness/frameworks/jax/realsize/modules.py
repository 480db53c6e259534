"""Opening pytrees, and the modules of flax and equinox wherever a function holds one."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np

from gradharness.inputs.trees import Opened, Place, Trees, open_plain
from gradharness.realsize.subject import Role


def _is_a(thing: Any, module: str, name: str) -> bool:
    """Neither library is ours to import."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(thing, kind)


def is_module(thing: Any) -> bool:
    return _is_a(thing, "flax.nnx", "Module") or _is_a(thing, "equinox", "Module")


def _open(thing: Any) -> Opened | None:
    if _is_a(thing, "flax.nnx", "Module"):
        return _open_nnx(thing)
    if isinstance(thing, FunctionType):
        return _open_function(thing)
    if isinstance(thing, MethodType):
        return Opened({"": thing.__self__}, lambda parts: MethodType(thing.__func__, *parts))
    if type(thing) is partial:
        parts = {"": thing.func, ".args": thing.args, ".keywords": thing.keywords}
        return Opened(parts, lambda own: partial(own[0], *own[1], **own[2]))
    if type(thing) in (tuple, list, dict) or jax.tree_util.all_leaves([thing]):
        return open_plain(thing)
    paths, structure = jax.tree.flatten_with_path(thing, is_leaf=lambda x: x is not thing)
    children = {jax.tree_util.keystr(path): child for path, child in paths}
    return Opened(children, structure.unflatten, is_module(thing))


class _Variable:
    """One array of an nnx module's state."""

    def __init__(self, value: Any, is_parameter: bool) -> None:
        self.value, self.is_parameter = value, is_parameter


def _open_nnx(module: Any) -> Opened:
    nnx = sys.modules["flax.nnx"]
    graph, state = nnx.split(module)
    flat = list(nnx.to_flat_state(state))
    children = {}
    for path, variable in flat:
        leaves = jax.tree.leaves(variable)
        value = leaves[0] if len(leaves) == 1 else leaves
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
        children[name] = _Variable(value, isinstance(variable, nnx.Param))

    def rebuild(parts: list[Any]) -> Any:
        leaves = [x for part in parts for x in jax.tree.leaves(part.value)]
        return nnx.merge(graph, jax.tree.structure(state).unflatten(leaves))

    return Opened(children, rebuild, is_rigid=True)


def _open_function(function: FunctionType) -> Opened | None:
    """A module that it closes over is its own, as in `lambda x: model(x, train=True)`."""
    try:
        found = inspect.getclosurevars(function)
    except ValueError:
        return None
    modules = {k: x for k, x in {**found.globals, **found.nonlocals}.items() if is_module(x)}

    def rebuild(parts: list[Any]) -> Any:
        new, code = dict(zip(modules, parts, strict=True)), function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = tuple(CellType(new[name]) if name in new else cell for name, cell in cells)
        scope = function.__globals__ | {k: x for k, x in new.items() if k in found.globals}
        copy = FunctionType(code, scope, None, function.__defaults__, closure)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    return Opened({f".{name}": x for name, x in modules.items()}, rebuild) if modules else None


def _is_array(thing: Any) -> bool:
    return isinstance(thing, jax.Array | np.ndarray | np.floating)


def _open_variable(thing: Any) -> Opened | None:
    if isinstance(thing, _Variable):
        return Opened({"": thing.value}, lambda parts: _Variable(parts[0], thing.is_parameter))
    return _open(thing)


# An nnx module changes as it is called, and may do so only if it was made inside the trace.
TREES = Trees(_is_array, _open_variable, copies=lambda thing: _is_a(thing, "flax.nnx", "Module"))


def role_of(place: Place, is_owned: bool) -> Role:
    for parent in place.parents:
        if isinstance(parent, _Variable):
            return Role.WEIGHT if parent.is_parameter else Role.STATE
    for parent in place.parents[:2]:  # the variables of a linen module
        if hasattr(parent, "keys") and "params" in parent:
            return Role.WEIGHT if "['params']" in place.name else Role.STATE
    is_in_module = any(map(is_module, place.parents))
    is_weight = is_owned or is_in_module or place.name.startswith(("params[", "params."))
    return Role.WEIGHT if is_weight else Role.ARGUMENT


def as_function(function: Any, args: tuple[Any, ...]) -> Callable[..., Any]:
    """A linen module takes its variables first. Without them it has its bound ones, or new ones."""
    if not _is_a(function, "flax.linen", "Module"):
        return function
    if function.scope is not None:
        module, variables = function.unbind()
    elif args and hasattr(args[0], "keys") and "params" in args[0]:
        return _Applied(function, None)
    else:
        module, variables = function, function.init(jax.random.key(0), *args)
    return _Applied(module, variables)


@jax.tree_util.register_pytree_with_keys_class
class _Applied:
    def __init__(self, module: Any, variables: Any) -> None:
        self._module, self._variables = module, variables

    def __call__(self, *args: Any) -> Any:
        given = args if self._variables is None else (self._variables, *args)
        keys = {name: jax.random.key(k) for k, name in enumerate(("params", "dropout"))}
        return self._module.apply(*given, rngs=keys, mutable=True)[0]

    def tree_flatten_with_keys(self) -> tuple[list[Any], Any]:
        return [(jax.tree_util.GetAttrKey("variables"), self._variables)], self._module

    @classmethod
    def tree_unflatten(cls, module: Any, children: Any) -> "_Applied":
        return cls(module, *children)
