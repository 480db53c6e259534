"""Workers for each backend, replaced as they are lost."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import error_finding, joined
from gradharness.results.model import Cell, CellKey
from gradharness.run.cell_runner import Job, Plan
from gradharness.run.worker import Lost, Worker, cores

# Importing a framework and compiling are not the function's time, so they get more.
_STARTING_SECONDS = 120.0
_COMPILING_SECONDS = 1800.0


class Pool:
    def __init__(self, job: Job, target: str | None) -> None:
        self._job, self._options, self._target = job, job.options, target
        self._idle: dict[str, list[Worker]] = defaultdict(list)
        self._all: list[Worker] = []
        self._closed = False
        self._lock = threading.Lock()

    def plan(self, backends: Sequence[str | None]) -> list[Plan]:
        """Without a backend, the worker tells it from the user's function."""
        started = self._in_parallel(self._start, backends)
        for worker, plan in started:
            self._idle[plan.backend].append(worker)
        return [plan for _, plan in started]

    def run(
        self,
        tasks: Sequence[Mapping[CellKey, Cell]],
        deliver: Callable[[Cell], None],
        more_to_come: bool,
    ) -> None:
        """Each task holds planned cells of one backend."""
        left = Counter(next(iter(task)).backend for task in tasks)

        def work(task: Mapping[CellKey, Cell]) -> None:
            self._run(task, deliver)
            with self._lock:
                left[backend := next(iter(task)).backend] -= 1
                # Give back the memory of a framework that is done with.
                while not left[backend] and len(self._idle[backend]) > (1 if more_to_come else 0):
                    self._idle[backend].pop().close()

        self._in_parallel(work, tasks)

    def _in_parallel(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        self._closed = False
        # Each worker holds a framework, so many cores would otherwise mean much memory.
        with ThreadPoolExecutor(self._options.jobs or min(cores(), 8)) as threads:
            futures = [threads.submit(function, item) for item in items]
            try:
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self.close()  # which frees the threads that wait on workers
                raise
        return [future.result() for future in futures]

    def _run(self, cells: Mapping[CellKey, Cell], deliver: Callable[[Cell], None]) -> None:
        pending, backend, prepare = dict(cells), next(iter(cells)).backend, True
        while pending:
            worker = self._take(backend)
            worker.send(list(pending), prepare)
            calling, prepared = None, False
            try:
                worker.receive(self._options.timeout + _COMPILING_SECONDS)
                prepared = True
                while (message := worker.receive(calling and self._options.timeout))[0] != "done":
                    calling = message[1] if message[0] == "calling" else None
                    if message[0] == "cell":
                        del pending[message[1].key]
                        deliver(message[1])
                self._idle[backend].append(worker)
            except Lost as loss:
                if pending and (prepared or not prepare):
                    cell = pending.pop(calling or next(iter(pending)))
                    deliver(self._after_loss(cell, str(loss)))
                prepare = prepare and prepared

    def _after_loss(self, cell: Cell, cause: str) -> Cell:
        """A baseline's verdict may not hang on a drawn point, so try once more without any."""
        finding = error_finding(cause)
        if self._options.baseline and self._options.examples:
            worker, _ = self._start(
                cell.backend, replace(self._job, options=replace(self._options, examples=0))
            )
            worker.send([cell.key], False)
            with suppress(Lost), closing(worker):
                limit = None
                while (message := worker.receive(limit))[0] != "cell":
                    limit = self._options.timeout if message[0] == "calling" else None
                if not message[1].counts.get("error"):
                    finding.found_by = "search"
                cell = message[1]
        counts = cell.counts | {"error": cell.counts.get("error", 0) + 1}
        findings = joined([finding, *cell.findings], FORMATS[cell.dtype])
        return replace(cell, level="failing", not_run=None, counts=counts, findings=findings)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._idle.clear()
            workers, self._all = self._all, []
        for worker in workers:
            worker.close()

    def _take(self, backend: str) -> Worker:
        with self._lock:
            if self._idle[backend] and not self._closed:
                return self._idle[backend].pop()
        return self._start(backend)[0]

    def _start(self, backend: str | None, job: Job | None = None) -> tuple[Worker, Plan]:
        with self._lock:
            if self._closed:
                raise InterruptedError("the run was stopped")
            self._all.append(worker := Worker())
        worker.send(job or self._job, backend, self._target)
        try:
            return worker, worker.receive(self._options.timeout + _STARTING_SECONDS)[1]
        except Lost as loss:
            raise UsageError(f"cannot load {self._target or backend}: {loss}") from None
