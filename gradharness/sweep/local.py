"""A sweep's tasks on this machine's cores."""

import os
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Any

from gradharness.run.cell_runner import CellWatch
from gradharness.run.pool import STARTING_SECONDS, Pool
from gradharness.run.worker import Lost
from gradharness.sweep.tasks import Task, perform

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
        tunables = (*_GLIBC_TUNABLES, os.environ.get("GLIBC_TUNABLES"))  # the last prevail
        self._pool = Pool(jobs, {"GLIBC_TUNABLES": ":".join(filter(None, tunables))})
        self.release = self.close = self._pool.close

    def map(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Any], None, None]:
        """Each task once, with its result or, if it twice cost a worker, a `Lost`."""
        return self._pool.map(self._attempt, tasks)

    def _attempt(self, task: Task, retry: bool = True) -> Any:
        timeout = task.setup.job.options.timeout
        patience = None if task.key else timeout + STARTING_SECONDS
        try:
            with self._pool.borrow(task.setup.backend) as worker:
                (result,) = worker.ask(_perform, (task,), timeout, patience)
        except Lost as loss:
            return self._attempt(task, retry=False) if retry else loss
        return result


def _perform(watch: CellWatch, task: Task) -> Iterator[Any]:
    yield perform(task, partial(watch, task.key))
