"""Workers that run side by side, and are kept from one task to the next."""

import os
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gradharness.run.worker import Worker

STARTING_SECONDS = 120.0  # for importing a framework, which is not the function's time
MOST_WORKERS = 8  # each holds a framework, so many cores would otherwise mean much memory
MOST_ON_A_GPU = 4  # each worker holds a context and a framework's memory there

# Does one task by asking the pool's workers, outlives their crashes, and yields the answers.
Perform = Callable[["Pool", Any], Iterator[Any]]
Answers = Generator[tuple[Any, Any], None, None]  # each with its task


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, jobs: int, environment: Mapping[str, str] | None = None) -> None:
        self._jobs, self._environment = jobs, environment or {}
        self._idle: dict[object, list[Worker]] = defaultdict(list)
        self._all: list[Worker] = []
        self._closed = False
        self._lock = threading.Lock()

    def map(
        self,
        perform: Perform,
        tasks: Sequence[Any],
        most: int | None = None,
        deadline: float | None = None,
    ) -> Answers:
        """The answers as they come, until the deadline, which is of `time.monotonic`."""
        self._closed = False
        arrivals: queue.SimpleQueue[tuple[Any, Any] | Future[None]] = queue.SimpleQueue()

        def run(task: Any) -> None:
            for answer in perform(self, task):
                arrivals.put((task, answer))

        left = len(tasks)
        with ThreadPoolExecutor(min(self._jobs, most or self._jobs)) as threads:
            try:
                for task in tasks:
                    threads.submit(run, task).add_done_callback(arrivals.put)
                while left and (arrival := _next(arrivals, deadline)):
                    if isinstance(arrival, Future):
                        arrival.result()
                        left -= 1
                    else:
                        yield arrival
            finally:
                if left:
                    self.close()  # which frees the threads that wait on workers

    def ask(
        self,
        framework: object,
        function: Callable[..., Iterator[Any]],
        arguments: Sequence[Any],
        timeout: float,
        patience: float | None,
    ) -> Iterator[Any]:
        """As `Worker.ask`, of a worker that holds this framework or none."""
        with self._lock:
            self.check_open()
            if self._idle[framework]:
                worker = self._idle[framework].pop()
            else:
                self._all.append(worker := Worker(self._environment))
        yield from worker.ask(function, arguments, timeout, patience)
        with self._lock:  # after an exception it is not used again
            self._idle[framework] += [] if self._closed else [worker]

    def check_open(self) -> None:
        if self._closed:
            raise InterruptedError("the run was stopped")

    def release(self, framework: object = None, keep: int = 0) -> None:
        """Give back the memory of a framework that is done with, or else of all that are idle."""
        with self._lock:
            for idle in [self._idle[framework]] if framework else self._idle.values():
                while len(idle) > keep:
                    idle.pop().close()

    def close(self) -> None:
        """End the workers. Others start if more is mapped."""
        with self._lock:
            self._closed = True
            self._idle.clear()
            while self._all:
                self._all.pop().close()


def _next(arrivals: "queue.SimpleQueue[Any]", deadline: float | None) -> Any:
    """None once it is too late."""
    seconds = None if deadline is None else deadline - time.monotonic()
    try:
        return arrivals.get(timeout=seconds and min(max(seconds, 0), threading.TIMEOUT_MAX))
    except queue.Empty:
        return None
