"""Tasks on this machine's cores, each core with a spawned worker."""

import ctypes
import queue
import sys
import threading
import traceback
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

from gradharness.errors import UsageError
from gradharness.run.serve import channels
from gradharness.run.worker import Lost, Worker
from gradharness.sweep.tasks import Task, perform

_STARTING_SECONDS = 120.0  # for importing a framework
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
                self._all.append(worker := Worker(__name__))
            else:
                worker = self._idle.get()
        timeout = task.setup.request.timeout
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


def serve() -> None:
    tasks, send = channels()
    _keep_freed_memory()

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


def _keep_freed_memory() -> None:
    """glibc would hand each batch's arrays back to the system, and fault them in again."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 << 20)
