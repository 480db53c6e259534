"""Makes a module stand in for the torch module of the same path."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from gradharness.dropin.torch import _twins  # noqa: F401
from gradharness.dropin.torch._twin import DROPINS


def mirror(
    namespace: dict[str, Any],
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """Put the module's drop-ins in it, and give its `__all__`, `__getattr__` and `__dir__`."""
    path = namespace["__name__"].removeprefix("gradharness.dropin.")
    native, ours = import_module(path), DROPINS.get(path, {})
    namespace.update(ours)

    def native_attribute(name: str) -> Any:
        # With torch's `__path__`, an import below this module would run torch's files again.
        if name == "__path__":
            raise AttributeError(name)
        return getattr(native, name)

    def names() -> list[str]:
        return sorted({*namespace, *dir(native)} - {"__path__"})

    return sorted(ours), native_attribute, names
