"""Keeping a worker small: JAX holds on to every program that it has lowered."""

import ctypes
import sys
from contextlib import suppress

import jax
import jax.monitoring

_LOWERING = "/jax/core/compile/jaxpr_to_mlir_module_duration"
_COMPILING = "/jax/core/compile/backend_compile_duration"
# Each keeps some 1.5 MB, and mappings, which a process runs out of.
_PROGRAMS_KEPT = 500
# A program that takes this long leaves hundreds of MB behind in the compiler's heap.
_SECONDS_OF_A_LARGE_ONE = 2


class Programs:
    """Counts the programs lowered since JAX's caches were last cleared."""

    def __init__(self) -> None:
        self._count = 0
        jax.monitoring.register_event_duration_secs_listener(self._note)

    @property
    def are_too_many(self) -> bool:
        return self._count > _PROGRAMS_KEPT

    def clear(self) -> None:
        jax.clear_caches()
        self._count = 0
        _return_free_memory()

    def _note(self, event: str, duration_secs: float, **_: object) -> None:
        self._count += event == _LOWERING
        if event == _COMPILING and duration_secs > _SECONDS_OF_A_LARGE_ONE:
            _return_free_memory()


def _return_free_memory() -> None:
    """glibc would keep what was freed, in pieces that it seldom uses again."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).malloc_trim(0)
