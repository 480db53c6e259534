"""Keeping a worker small: JAX holds on to every program that it has lowered."""

import ctypes
import mmap
import sys
from contextlib import suppress
from pathlib import Path

import jax
import jax.monitoring

_LOWERING = "/jax/core/compile/jaxpr_to_mlir_module_duration"
# Each keeps some 1.5 MB, and mappings, which a process runs out of.
_PROGRAMS_KEPT = 500
# A large one keeps hundreds of MB.
_BYTES_KEPT = 500_000_000


class Programs:
    """Those lowered since JAX's caches were last cleared."""

    def __init__(self) -> None:
        self._count, self._bytes_before = 0, _resident_bytes()
        jax.monitoring.register_event_duration_secs_listener(self._note)

    @property
    def are_too_many(self) -> bool:
        return self._count > _PROGRAMS_KEPT or _resident_bytes() > self._bytes_before + _BYTES_KEPT

    def clear(self) -> None:
        jax.clear_caches()
        _return_free_memory()
        self._count, self._bytes_before = 0, _resident_bytes()

    def _note(self, event: str, duration_secs: float, **_: object) -> None:
        self._count += event == _LOWERING


def _resident_bytes() -> int:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def _return_free_memory() -> None:
    """glibc would keep what was freed, in pieces that it seldom uses again."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).malloc_trim(0)
