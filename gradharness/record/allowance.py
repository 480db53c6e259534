"""The time and memory that work on a record may take. Each op that runs asks whether it may."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_BETWEEN_REPORTS = 10


class Exhausted(BaseException):
    """Not an `Exception`, since the work goes on past any op that raises one."""


class Allowance:
    def __init__(self, seconds: float, most_bytes: int, tell: Callable[[str], None]) -> None:
        import psutil

        self._process, self._tell = psutil.Process(), tell
        self._seconds, self._most_bytes = seconds, most_bytes
        self._start = self._looked = self._reported = time.monotonic()
        self._resident = self._process.memory_info().rss
        self._ops = 0
        self.stage = ""

    def spend(self) -> None:
        self._ops += 1
        if (now := time.monotonic()) - self._looked < _SECONDS_BETWEEN_LOOKS:
            return
        self._looked, spent = now, now - self._start
        if spent > self._seconds:
            raise Exhausted(f"{self.stage} took more than the {self._seconds:g} s allowed")
        if self._process.memory_info().rss - self._resident > self._most_bytes:
            limit = f"{self._most_bytes / 2**30:.2g} GiB"
            raise Exhausted(f"{self.stage} needs more than the {limit} of memory allowed")
        if now - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._reported = now
            self._tell(f"{self.stage}: {self._ops:,} ops in {spent:.0f} s of {self._seconds:g}")


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def current() -> Allowance | None:
    return _current.get()


def spend() -> None:
    if allowance := _current.get():
        allowance.spend()


def begin_stage(stage: str) -> None:
    if allowance := _current.get():
        allowance.stage = stage


@contextmanager
def within(allowance: Allowance | None) -> Iterator[None]:
    token = _current.set(allowance)
    try:
        yield
    finally:
        _current.reset(token)
