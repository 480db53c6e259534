"""Workers for each backend, replaced as they are lost."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import joined
from gradharness.results.model import Cell, CellKey
from gradharness.run.certifier import Plan
from gradharness.run.request import Request
from gradharness.run.trial import error_finding
from gradharness.run.worker import Lost, Worker

# Importing a framework and compiling are not the function's time, so they get more.
_STARTING_SECONDS = 120.0
_COMPILING_SECONDS = 1800.0


class Pool:
    def __init__(self, request: Request, target: str | None) -> None:
        self._request, self._target = request, target
        self._idle: dict[str, list[Worker]] = defaultdict(list)
        self._all: list[Worker] = []
        self._closed = False
        self._lock = threading.Lock()

    def plan(self, backend: str | None) -> Plan:
        """Without a backend, the worker tells it from the user's function."""
        worker, plan = self._start(backend)
        self._idle[plan.backend].append(worker)
        return plan

    def run(self, cells: Mapping[CellKey, Cell], deliver: Callable[[Cell], None]) -> None:
        """Planned cells of one backend."""
        pending, backend, prepare = dict(cells), next(iter(cells)).backend, True
        while pending:
            worker = self._take(backend)
            worker.send(list(pending), prepare)
            calling, prepared = None, False
            try:
                worker.receive(self._request.timeout + _COMPILING_SECONDS)
                prepared = True
                while (message := worker.receive(calling and self._request.timeout))[0] != "done":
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
        if self._request.has_baseline and self._request.examples:
            worker, _ = self._start(cell.backend, replace(self._request, examples=0))
            worker.send([cell.key], False)
            with suppress(Lost), closing(worker):
                limit = None
                while (message := worker.receive(limit))[0] != "cell":
                    limit = self._request.timeout if message[0] == "calling" else None
                if not message[1].counts.get("error"):
                    finding.found_by = "search"
                cell = message[1]
        counts = cell.counts | {"error": cell.counts.get("error", 0) + 1}
        findings = joined([finding, *cell.findings], FORMATS[cell.dtype])
        return replace(cell, level="failing", not_run=None, counts=counts, findings=findings)

    def shrink(self, backend: str, keep: int) -> None:
        """Give back the memory of idle workers."""
        with self._lock:
            while len(self._idle[backend]) > keep:
                self._idle[backend].pop().close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.close()

    def _take(self, backend: str) -> Worker:
        with self._lock:
            if self._idle[backend] and not self._closed:
                return self._idle[backend].pop()
        return self._start(backend)[0]

    def _start(self, backend: str | None, request: Request | None = None) -> tuple[Worker, Plan]:
        with self._lock:
            if self._closed:
                raise InterruptedError("the run was stopped")
            self._all.append(worker := Worker())
        worker.send(request or self._request, backend, self._target)
        try:
            return worker, worker.receive(self._request.timeout + _STARTING_SECONDS)[1]
        except Lost as loss:
            raise UsageError(f"cannot load {self._target or backend}: {loss}") from None
