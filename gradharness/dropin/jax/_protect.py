"""The drop-ins in place of JAX's functions and operators, within one function.

An operator, or a function that a library has stored, ends in a primitive, so the elementwise ones
are replaced where they are bound. A softmax or a determinant is many primitives, so those are
replaced by name, in each module that has imported them.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar

import jax
from jax._src.interpreters import mlir
from jax.extend.core import Primitive

from gradharness.dropin.jax import lax, nn, numpy, scipy

Function = TypeVar("Function", bound=Callable[..., Any])

# A key of JAX's caches, so a function is traced once with the drop-ins and once without.
_IS_ON = jax.make_user_context(False)
_MODULES = (lax, lax.linalg, nn, numpy, numpy.linalg, scipy.linalg, scipy.special)
_PRIMITIVES = """
    sqrt rsqrt cbrt div pow rem exp exp2 expm1 log log1p logistic tan asin acos atan atan2 sinh cosh
    tanh asinh acosh atanh abs erf erfc erf_inv lgamma digamma igamma igammac bessel_i0e bessel_i1e
"""
_BY_PRIMITIVE = {name: getattr(lax, name) for name in _PRIMITIVES.split()}


class _Switch:
    """Stands for a function of JAX in every thread, and is its drop-in in the protected ones."""

    def __init__(self, native: Callable[..., Any], dropin: Callable[..., Any]) -> None:
        self.__wrapped__, self._dropin = native, dropin

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not _IS_ON.value:
            return self.__wrapped__(*args, **kwargs)
        with _IS_ON(False):
            return self._dropin(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


@cache
def _switches() -> dict[int, _Switch]:
    found = {}
    for module in _MODULES:
        native_module = sys.modules[module.__name__.removeprefix("gradharness.dropin.")]
        for name in module.__all__:
            if (native := getattr(native_module, name)) is not (dropin := getattr(module, name)):
                found[id(native)] = _Switch(native, dropin)
    return found


@lru_cache(maxsize=1)
def _names(modules_loaded: int) -> list[tuple[dict[str, Any], str, _Switch]]:
    """Each name that a module has for a function with a drop-in."""
    switches = _switches()
    return [
        (scope, name, switches[id(thing)])
        for path, module in list(sys.modules.items())
        if not path.startswith(("jax._src", "gradharness."))
        for scope in [getattr(module, "__dict__", {})]
        for name, thing in list(scope.items())
        if id(thing) in switches
    ]


_bind, _lower = Primitive.bind, mlir.lower_jaxpr_to_module


def _unprotected_lower(*args: Any, **kwargs: Any) -> Any:
    """JAX lowers many primitives by its own functions, which must not become drop-ins again."""
    with _IS_ON(False):
        return _lower(*args, **kwargs)


def _protected_bind(self: Any, *args: Any, **params: Any) -> Any:
    if not _IS_ON.value or self.name == "shard_map":  # which traces its body only now
        return _bind(self, *args, **params)
    # The primitive's own rules, and a user's custom ones, are left as they are.
    with _IS_ON(False):
        dropin = _BY_PRIMITIVE.get(self.name)
        is_plain = all(value is None for value in params.values())
        return dropin(*args) if dropin and is_plain else _bind(self, *args, **params)


class _Patches:
    """In place for as long as any thread is inside a protected function."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._changed: list[tuple[dict[str, Any], str, _Switch]] = []

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._apply()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo()

    def _apply(self) -> None:
        names = _names(len(sys.modules))
        self._changed = [x for x in names if x[0].get(x[1]) is x[2].__wrapped__]
        for scope, name, switch in self._changed:
            scope[name] = switch
        Primitive.bind, mlir.lower_jaxpr_to_module = _protected_bind, _unprotected_lower

    def _undo(self) -> None:
        Primitive.bind, mlir.lower_jaxpr_to_module = _bind, _lower
        for scope, name, switch in self._changed:
            if scope.get(name) is switch:
                scope[name] = switch.__wrapped__


_patches = _Patches()


def protect(function: Function) -> Function:
    """The same function, in which JAX's functions, methods and operators are the drop-ins."""
    if not callable(function):
        raise TypeError(f"protect takes a function, not {type(function).__name__}")

    inner = _switches().get(id(function), function)

    @wraps(function, updated=())
    def protected(*args: Any, **kwargs: Any) -> Any:
        with _patches.held(), _IS_ON(True):
            return inner(*args, **kwargs)

    return protected  # type: ignore[return-value]
