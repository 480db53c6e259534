"""Fills a module with drop-ins, and sends every other name to the native module."""

import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import jax.numpy as jnp

from gradharness.dropin.jax._call import NATIVE, Twin, drop_in


class _Ufunc(jnp.ufunc):
    def __reduce__(self) -> str:
        """Pickled by name, like a function."""
        return str(self.__name__)


def _as_ufunc(function: Callable[..., Any], native: Any, reduce: Any) -> Any:
    ufunc = _Ufunc(
        function, native.nin, native.nout, identity=native.identity, call=function, reduce=reduce
    )
    ufunc.__module__ = function.__module__
    return ufunc


def _replacement(home: str, native_module: ModuleType, name: str, twin: Twin) -> Any:
    native = getattr(native_module, name)
    if twin is NATIVE:
        return native
    path = f"{native_module.__name__}.{name}"
    function = drop_in(native, twin, path)
    function.__module__, function.__name__, function.__qualname__ = home, name, name
    function.__doc__ = f"`{path}`, with gradients that are right at the edges."
    if not isinstance(native, jnp.ufunc):
        return function
    reduce = twin.reduce and drop_in(native.reduce, twin.reduce, f"{path}.reduce")
    return _as_ufunc(function, native, reduce)


def publish(home: str, native_module: ModuleType, twins: Mapping[str, Twin]) -> list[str]:
    """Defines the drop-ins in the module `home`, and gives their names."""
    # An older JAX lacks some of the ops.
    names = sorted(name for name in twins if hasattr(native_module, name))
    for name in names:
        setattr(sys.modules[home], name, _replacement(home, native_module, name, twins[name]))
    return names


def forward(
    home: str, native_module: ModuleType
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module `home`."""

    def find(name: str) -> Any:
        # With the native path, an import would load JAX's files a second time under our name.
        if name == "__path__":
            raise AttributeError(f"module {home!r} is not a package")
        return getattr(native_module, name)

    def names() -> list[str]:
        return sorted({*dir(native_module), *sys.modules[home].__all__})

    return find, names
