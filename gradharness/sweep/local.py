"""Tasks on this machine's cores, each core with a spawned worker."""

import os
import queue
import threading
import traceback
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from gradharness.errors import UsageError
from gradharness.run.serve import channels
from gradharness.run.worker import Lost, Worker
from gradharness.sweep.tasks import Task, perform

_STARTING_SECONDS = 120.0  # for importing a framework
_GLIBC_TUNABLES = (
    # Or each batch's arrays would go back to the system, and be faulted in again.
    f"glibc.malloc.mmap_threshold={32 << 20}",
    f"glibc.malloc.trim_threshold={128 << 20}",
    # Or the cached scraps around torch's aligned arrays would split the heap, by over a gigabyte.
    "glibc.malloc.tcache_count=0",
    "glibc.malloc.mxfast=0",
)


class LocalWorkers:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._all: list[Worker] = []
        self._lock = threading.Lock()

    def map(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Any], None, None]:
        """Each task once, with its result or, if it twice cost a worker, a `Lost`."""
        stopped = threading.Event()
        threads = ThreadPoolExecutor(self._jobs)
        futures = {threads.submit(self._perform, task, stopped): task for task in tasks}
        try:
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            stopped.set()
            threads.shutdown(wait=False, cancel_futures=True)
            if not all(future.done() for future in futures):
                self.release()
            threads.shutdown()

    def release(self) -> None:
        """End the workers, and with them the framework that they hold."""
        with self._lock:
            while self._all:
                self._all.pop().close()
            self._idle = queue.SimpleQueue()

    close = release

    def _perform(self, task: Task, stopped: threading.Event, retry: bool = True) -> Any:
        with self._lock:
            if stopped.is_set():
                return Lost("the sweep was stopped")
            if self._idle.empty():
                self._all.append(worker := Worker(__name__, _allocator_settings()))
            else:
                worker = self._idle.get()
        timeout = task.setup.options.timeout
        try:
            worker.send(task)
            limit = timeout + _STARTING_SECONDS if task.key is None else None
            while (message := worker.receive(limit))[0] != "done":
                limit = timeout if message[0] == "calling" else None
        except Lost as loss:
            return self._perform(task, stopped, retry=False) if retry else loss
        with self._lock:
            if worker in self._all:
                self._idle.put(worker)
        return message[1]


def _allocator_settings() -> dict[str, str]:
    """The user's own come last, and so prevail."""
    tunables = (*_GLIBC_TUNABLES, os.environ.get("GLIBC_TUNABLES"))
    return {"GLIBC_TUNABLES": ":".join(filter(None, tunables))}


def serve() -> None:
    tasks, send = channels()

    @contextmanager
    def watch() -> Iterator[None]:
        send("calling")
        try:
            yield
        finally:
            send("returned")

    try:
        while True:
            (task,) = tasks.get()
            send("done", perform(task, watch))
    except UsageError as error:
        send("usage", str(error))
    except Exception:
        send("bug", traceback.format_exc())
