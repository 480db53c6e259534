"""The safe ops under the paths and signatures of each framework: `dropin.torch`, `dropin.jax`."""

from importlib import import_module
from typing import Any

# Imported on first use, so that neither needs the other's framework.
_FRAMEWORKS = ("jax", "torch")


def __getattr__(name: str) -> Any:
    if name not in _FRAMEWORKS:
        raise AttributeError(f"there are drop-ins for {' and '.join(_FRAMEWORKS)}, not {name!r}")
    return import_module(f"{__name__}.{name}")
