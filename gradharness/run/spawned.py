"""Cells run in spawned workers, where a crash or a hang costs one cell."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import error_finding, joined
from gradharness.results.model import Cell, CellKey
from gradharness.run.cell_runner import CellWatch, Job, Plan
from gradharness.run.pool import MOST_ON_A_GPU, STARTING_SECONDS, Pool, cores
from gradharness.run.runners import runner_for
from gradharness.run.worker import Lost

_COMPILING_SECONDS = 1800.0
_MOST_WORKERS = 8  # each holds a framework, so many cores would otherwise mean much memory

Task = Mapping[CellKey, Cell]  # planned cells of one backend
Deliver = Callable[[Cell], None]


class Spawned:
    def __init__(self, job: Job) -> None:
        self._job, self._timeout = job, job.options.timeout
        self._pool = Pool(job.options.jobs or min(cores(), _MOST_WORKERS))
        self.close = self._pool.close

    def plan(self, backends: Sequence[str | None]) -> list[Plan]:
        plans = dict(self._pool.map(self._plan, backends))
        return [plans[backend] for backend in backends]

    def run(self, tasks: Sequence[Task], deliver: Deliver, more_to_come: bool) -> None:
        left = Counter(next(iter(task)).backend for task in tasks)
        on_gpu = any(key.device != "cpu" for task in tasks for key in task)
        most = MOST_ON_A_GPU if on_gpu and not self._job.options.jobs else None
        for task, _ in self._pool.map(lambda task: self._run(task, deliver), tasks, most):
            left[backend := next(iter(task)).backend] -= 1
            if not left[backend]:
                self._pool.release(self._job.function or backend, keep=int(more_to_come))

    def _plan(self, backend: str | None) -> Plan:
        subject, patience = self._job.function or backend, self._timeout + STARTING_SECONDS
        try:
            with self._pool.borrow(subject) as worker:
                (plan,) = worker.ask(_plan, (self._job, backend), self._timeout, patience)
        except Lost as loss:
            if self._job.like:
                why = "Tracing runs every branch; with a written --spec, a crash costs one cell"
                raise UsageError(f"cannot load or trace {subject}: {loss}. {why}") from None
            raise UsageError(f"cannot load {subject}: {loss}") from None
        return plan

    def _cells(self, job: Job, keys: list[CellKey], prepare: bool) -> Iterator[Cell | None]:
        with self._pool.borrow(job.function or keys[0].backend) as worker:
            job = replace(job, witnesses={key: job.witnesses.get(key, ()) for key in keys})
            patience = self._timeout + _COMPILING_SECONDS
            yield from worker.ask(_run, (job, keys, prepare), self._timeout, patience)

    def _run(self, task: Task, deliver: Deliver) -> None:
        pending, prepare = dict(task), True
        while pending:
            prepared = False
            try:
                for cell in self._cells(self._job, list(pending), prepare):
                    prepared = True
                    if cell:
                        del pending[cell.key]
                        deliver(cell)
            except Lost as loss:
                self._pool.check_open()  # to be ended from here is no crash
                if pending and (prepared or not prepare):
                    cell = pending.pop(loss.subject or next(iter(pending)))
                    deliver(self._after_loss(cell, str(loss)))
                prepare = prepare and prepared

    def _after_loss(self, cell: Cell, cause: str) -> Cell:
        """A baseline's verdict may not hang on a drawn point, so try once more without any."""
        finding, options = error_finding(cause), self._job.options
        if options.baseline and options.examples and cell.key not in self._job.known_errors:
            with suppress(Lost):
                on_grid = replace(self._job, options=replace(options, examples=0))
                (cell,) = filter(None, self._cells(on_grid, [cell.key], False))
                if not cell.counts.get("error"):
                    finding.found_by = "search"
        self._pool.check_open()
        counts = cell.counts | {"error": cell.counts.get("error", 0) + 1}
        findings = joined([finding, *cell.findings], FORMATS[cell.dtype])
        return replace(cell, level="failing", not_run=None, counts=counts, findings=findings)


# These two run in the worker.


def _plan(watch: CellWatch, job: Job, backend: str | None) -> Iterator[Plan]:
    yield runner_for(job, backend).plan()


def _run(watch: CellWatch, job: Job, keys: list[CellKey], prepare: bool) -> Iterator[Cell | None]:
    runner = runner_for(job, keys[0].backend)
    if prepare:
        runner.prepare(keys)
    yield None  # from here on, a loss is a cell's
    yield from runner.run(keys, watch)
