"""The inside of a worker process: tasks arrive on stdin, and messages leave on stdout."""

import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from gradharness.backends import registry
from gradharness.errors import UsageError
from gradharness.results.model import CellKey
from gradharness.run.cell_runner import CellRunner, Job
from gradharness.run.target import load_target


def channels() -> tuple["queue.SimpleQueue[Any]", Callable[..., None]]:
    """The tasks as they arrive, and a function that sends a message."""
    # Whatever the code under test prints or reads must not touch the pipes.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox, tasks), daemon=True).start()

    def send(*message: Any) -> None:
        outbox.write(pickle.dumps(message))
        outbox.flush()

    return tasks, send


def serve() -> None:
    tasks, send = channels()

    @contextmanager
    def watch(key: CellKey) -> Iterator[None]:
        send("calling", key)
        try:
            yield
        finally:
            send("returned")

    try:
        runner = _runner(*tasks.get())
        send("plan", runner.plan())
        while True:
            keys, prepare = tasks.get()
            if prepare:
                runner.prepare(keys)
            send("prepared")
            for cell in runner.run(keys, watch):
                send("cell", cell)
            send("done")
    except UsageError as error:
        send("usage", str(error))
    except Exception:
        send("bug", traceback.format_exc())


def _runner(job: Job, backend: str | None, target: str | None) -> CellRunner:
    if target is None:
        return CellRunner(job, registry.load(str(backend)), None)
    return CellRunner(job, *load_target(target, job.options.ops[0], backend))


def _listen(inbox: IO[bytes], tasks: "queue.SimpleQueue[Any]") -> None:
    with suppress(EOFError, OSError):
        while True:
            tasks.put(pickle.load(inbox))
    os._exit(0)  # the parent is gone, and the main thread may hang
