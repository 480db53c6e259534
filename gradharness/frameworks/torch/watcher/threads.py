"""Giving each thread of a watched program its follower. A mode holds in one thread only."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

from gradharness.frameworks.torch.watcher.following import Follower


class _Stay:
    """It dies with its thread's locals. torch may deadlock if a thread ends inside a mode."""

    def __init__(self, context: AbstractContextManager[Follower]) -> None:
        self._context, self._thread = context, threading.get_ident()
        self.follower = context.__enter__()

    def end(self) -> None:
        self.follower.is_blind = True
        if threading.get_ident() == self._thread:
            self._thread = 0
            self._context.__exit__(None, None, None)

    __del__ = end


class Threads:
    def __init__(self, follow: Callable[[], AbstractContextManager[Follower]]) -> None:
        self._follow, self._own = follow, threading.local()
        self._stays: WeakSet[_Stay] = WeakSet()

    def follower(self) -> Follower:
        """That of this thread. One that began before the watch gets it at its first gradient."""
        if not hasattr(self._own, "stay"):
            self._own.stay = _Stay(self._follow())
            self._stays.add(self._own.stay)
        follower: Follower = self._own.stay.follower
        return follower

    @contextmanager
    def followed(self) -> Iterator[None]:
        plain = threading.Thread.start

        @wraps(plain)
        def start(thread: Any) -> None:
            run = thread.run

            def followed_run() -> None:
                del thread.run
                self.follower()
                run()

            thread.run = followed_run
            plain(thread)

        self.follower()
        try:
            with patch.object(threading.Thread, "start", start):
                yield
        finally:
            for stay in list(self._stays):
                stay.end()
