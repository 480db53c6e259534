"""The tasks of `run`, `check` and `certify`: to plan a backend's cells, and to judge some."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import error_finding, joined
from gradharness.results.model import Cell, CellKey
from gradharness.run.loading import runner_for
from gradharness.run.pool import STARTING_SECONDS, Pool
from gradharness.run.progress import Advance
from gradharness.run.runner import CellWatch, Job, Plan
from gradharness.run.worker import Lost

_COMPILING_SECONDS = 1800.0


class Task(NamedTuple):
    job: Job
    backend: str | None  # None for the one that a user's function turns out to be written for
    cells: Mapping[CellKey, Cell] = {}

    @property
    def framework(self) -> object:
        """What a worker that does it then holds."""
        return self.job.function or self.backend


def _plan_here(watch: CellWatch, task: Task) -> Iterator[Plan]:
    yield runner_for(task.job, task.backend).plan()


def plan(pool: Pool, task: Task, planner: Callable[..., Any] = _plan_here) -> Iterator[Any]:
    timeout, subject = task.job.options.timeout, task.framework
    try:
        yield from pool.ask(subject, planner, (task,), timeout, timeout + STARTING_SECONDS)
    except Lost as loss:
        if task.job.like:
            why = "Tracing runs every branch; with a written --spec, a crash costs one cell"
            raise UsageError(f"cannot load or trace {subject}: {loss}. {why}") from None
        raise UsageError(f"cannot load {subject}: {loss}") from None


def judge(pool: Pool, task: Task) -> Iterator[Cell | Advance]:
    """A crash or a hang costs one cell."""
    pending, prepare = dict(task.cells), True
    while pending:
        prepared = False
        try:
            for cell in _cells(pool, task._replace(cells=dict(pending)), prepare):
                prepared = True
                if isinstance(cell, Cell):
                    del pending[cell.key]
                if cell:
                    yield cell
        except Lost as loss:
            pool.check_open()  # to be ended from here is no crash
            if pending and (prepared or not prepare):
                cell = pending.pop(loss.subject or next(iter(pending)))
                yield _after_loss(pool, task, cell, str(loss))
            prepare = prepare and prepared


def _cells(pool: Pool, task: Task, prepare: bool) -> Iterator[Cell | Advance | None]:
    timeout = task.job.options.timeout
    patience = timeout + _COMPILING_SECONDS
    return pool.ask(task.framework, _judge_here, (task, prepare), timeout, patience)


def _judge_here(watch: CellWatch, task: Task, prepare: bool) -> Iterator[Cell | Advance | None]:
    runner, keys = runner_for(task.job, task.backend), list(task.cells)
    if prepare:
        runner.prepare(keys)
    yield None  # from here on, a loss is a cell's
    yield from runner.run(keys, watch)


def _after_loss(pool: Pool, task: Task, cell: Cell, cause: str) -> Cell:
    """A baseline's verdict may not hang on a drawn point, so try once more without any."""
    finding, options = error_finding(cause), task.job.options
    if options.baseline and options.examples and cell.key not in task.job.known_errors:
        with suppress(Lost):
            on_grid = replace(task.job, options=replace(options, examples=0))
            alone = task._replace(job=on_grid, cells={cell.key: cell})
            (cell,) = (x for x in _cells(pool, alone, prepare=False) if isinstance(x, Cell))
            if not cell.counts.get("error"):
                finding.found_by = "search"
    pool.check_open()
    counts = cell.counts | {"error": cell.counts.get("error", 0) + 1}
    findings = joined([finding, *cell.findings], FORMATS[cell.dtype])
    return replace(cell, level="failing", not_run=None, counts=counts, findings=findings)
