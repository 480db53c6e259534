"""Workers that run side by side, and are kept from one task to the next."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from gradharness.run.worker import Worker

STARTING_SECONDS = 120.0  # for importing a framework, which is not the function's time
MOST_ON_A_GPU = 4  # each worker holds a context and a framework's memory there


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, jobs: int, settings: Mapping[str, str] | None = None) -> None:
        self._jobs, self._settings = jobs, settings or {}
        self._idle: dict[object, list[Worker]] = defaultdict(list)
        self._all: list[Worker] = []
        self._closed = False
        self._lock = threading.Lock()

    def map(
        self, function: Callable[[Any], Any], tasks: Sequence[Any], most: int | None = None
    ) -> Generator[tuple[Any, Any], None, None]:
        """Each task with its result, as it ends. The function runs in a thread, and borrows."""
        self._closed = False
        with ThreadPoolExecutor(min(self._jobs, most or self._jobs)) as threads:
            futures = {threads.submit(function, task): task for task in tasks}
            try:
                for future in as_completed(futures):
                    yield futures[future], future.result()
            finally:
                if not all(future.done() for future in futures):
                    self.close()  # which frees the threads that wait on workers

    @contextmanager
    def borrow(self, framework: object) -> Iterator[Worker]:
        """A worker that holds this framework or none. After an exception it is not used again."""
        with self._lock:
            self.check_open()
            if self._idle[framework]:
                worker = self._idle[framework].pop()
            else:
                self._all.append(worker := Worker(self._settings))
        yield worker
        with self._lock:
            self._idle[framework] += [] if self._closed else [worker]

    def check_open(self) -> None:
        if self._closed:
            raise InterruptedError("the run was stopped")

    def release(self, framework: object, keep: int = 0) -> None:
        """Give back the memory of a framework that is done with."""
        with self._lock:
            while len(self._idle[framework]) > keep:
                self._idle[framework].pop().close()

    def close(self) -> None:
        """End the workers. Others start if more is mapped."""
        with self._lock:
            self._closed = True
            self._idle.clear()
            while self._all:
                self._all.pop().close()
