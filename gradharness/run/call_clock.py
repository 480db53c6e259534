"""When a worker's current call began, in memory that it shares with its parent.

A message before and after each call would cost more than a small call does.
"""

import mmap
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_BYTES = 8


class CallClock:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "r+b") as file:
            self._start = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("d")  # 0 between calls

    @classmethod
    def new(cls) -> "CallClock":
        with tempfile.NamedTemporaryFile(prefix="gradharness-", delete=False) as file:
            file.write(bytes(_BYTES))
        return cls(file.name)

    def unlink(self) -> None:
        """Once both processes have opened it, the file is of no more use."""
        with suppress(OSError):
            os.remove(self.path)

    @contextmanager
    def timing(self) -> Iterator[None]:
        self._start[0] = time.monotonic()
        try:
            yield
        finally:
            self._start[0] = 0

    def seconds(self) -> float | None:
        """How long the current call has run, if there is one."""
        start = self._start[0]
        return time.monotonic() - start if start else None
