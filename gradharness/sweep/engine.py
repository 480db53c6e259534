"""Running a sweep: plan the cells, hand out their chunks, and add up the certificates."""

import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import error_finding
from gradharness.results.model import Cell, Results
from gradharness.run.cell_runner import Job
from gradharness.run.cluster import DaskWorkers
from gradharness.run.executor import Progress
from gradharness.run.notes import results_of
from gradharness.run.pool import MOST_ON_A_GPU, cores
from gradharness.run.selection import check_impls, chosen_backends
from gradharness.run.worker import Lost
from gradharness.sweep.certificate import certified
from gradharness.sweep.journal import Journal
from gradharness.sweep.local import LocalWorkers
from gradharness.sweep.patterns import Span, spans_between, value_of
from gradharness.sweep.pieces import page_size
from gradharness.sweep.request import Sweep, checked
from gradharness.sweep.sources import Digests
from gradharness.sweep.tally import Tally, total
from gradharness.sweep.tasks import Planned, Setup, Task, perform


def run_sweep(sweep: Sweep, progress: Progress | None = None) -> Results:
    sweep, specs = checked(sweep)
    options = sweep.options
    backends = chosen_backends(options, sweep.function)
    job = Job(options, function=sweep.function)
    setups = [Setup(job, backend, sweep.audit, uuid.uuid4().hex) for backend in backends]
    if options.scheduler is not None:
        workers: DaskWorkers | LocalWorkers = DaskWorkers(options.scheduler, perform)
    else:
        on_gpu = "cuda" in options.devices
        workers = LocalWorkers(options.jobs or (min(cores(), MOST_ON_A_GPU) if on_gpu else cores()))
    with closing(workers):
        run = _Run(sweep, workers, progress)
        plans = run.plan(setups)
        cells = run.cells(setups, plans)
    return results_of(options, specs, [each.plan for each in plans], cells)


class _Run:
    def __init__(
        self, sweep: Sweep, workers: LocalWorkers | DaskWorkers, progress: Progress | None
    ) -> None:
        self._sweep, self._workers, self._progress = sweep, workers, progress
        self._journals: list[Journal] = []
        self._done = self._total = 0

    def plan(self, setups: Sequence[Setup]) -> list[Planned]:
        plans = []
        for setup in setups:
            ((_, planned),) = self._workers.map([Task(setup)])
            if isinstance(planned, Lost):
                raise UsageError(f"cannot load {setup.job.function or setup.backend}: {planned}")
            plans.append(planned)
            if len(setups) > 1:
                self._workers.release()
        check_impls(self._sweep.options, [n for each in plans for n in each.plan.impl_names])
        return plans

    def cells(self, setups: Sequence[Setup], plans: Sequence[Planned]) -> list[Cell]:
        chosen = [self._chosen(planned) for planned in plans]
        runnable = [cell for cells in chosen for cell in cells if not cell.not_run]
        self._total = sum(len(self._chunks(cell)) for cell in runnable)
        finished = []
        for setup, planned, cells in zip(setups, plans, chosen, strict=True):
            finished += [c if c.not_run else self._sweep_cell(setup, planned, c) for c in cells]
            self._workers.release()
        for journal in self._journals:
            journal.discard()
        return finished

    def _chosen(self, planned: Planned) -> list[Cell]:
        """By default the framework's own op or, where it has none, the safe one."""
        if self._sweep.options.impls or self._sweep.function:
            return planned.plan.cells
        return [
            cell
            for cell in planned.plan.cells
            if cell.impl == ("native" if (cell.op, "native") in planned.params else "safe")
        ]

    def _chunks(self, cell: Cell) -> list[Span]:
        fmt = FORMATS[cell.dtype]
        spans = spans_between(fmt, *self._sweep.ends(fmt))
        return [chunk for span in spans for chunk in span.cut(page_size(fmt))]

    def _sweep_cell(self, setup: Setup, planned: Planned, cell: Cell) -> Cell:
        chunks = self._chunks(cell)
        journal = Journal(
            (cell.key, planned.software, planned.mathematics, setup.job.function, setup.audit)
        )
        self._journals.append(journal)
        if setup.job.function:
            journal.drop_if_edited(partial(self._digests, setup))
        tallies = {chunk: tally for chunk in chunks if (tally := journal.read(chunk))}
        before, self._done = self._done, self._done + len(chunks)
        self._report(before + len(tallies), cell)
        tasks = [Task(setup, cell.key, chunk) for chunk in chunks if chunk not in tallies]
        with closing(self._workers.map(tasks)) as results:
            for task, done in results:
                if isinstance(done, Lost):
                    return _broken(cell, _lost(cell, task.span, done))
                if done.software != planned.software:
                    raise UsageError(
                        "the workers differ in their framework, devices or gradharness"
                    )
                if isinstance(done.tally, str):
                    return replace(cell, not_run=done.tally)
                if "error" in done.tally.counts:
                    return _broken(cell, done.tally)
                tallies[task.span] = done.tally
                journal.write(task.span, done.tally, done.sources)
                self._report(before + len(tallies), cell)
        tally = total([tallies[chunk] for chunk in chunks], FORMATS[cell.dtype])
        return certified(cell, self._sweep, tally, planned.params[cell.op, cell.impl])

    def _digests(self, setup: Setup, files: list[str]) -> Digests:
        """As a worker sees the files, since it may be on another machine."""
        ((_, digests),) = self._workers.map([Task(setup, files=tuple(files))])
        return digests

    def _report(self, done: int, cell: Cell) -> None:
        if self._progress:
            self._progress(done, self._total, cell.key)


def _lost(cell: Cell, span: Span, loss: Lost) -> Tally:
    fmt = FORMATS[cell.dtype]
    lo, hi = map(fmt.short, sorted(value_of(fmt, [span.start, span.stop - 1]).tolist()))
    finding = replace(error_finding(f"{loss}, at an input from {lo} to {hi}"), found_by="sweep")
    return Tally({"error": 1}, [finding])


def _broken(cell: Cell, tally: Tally) -> Cell:
    """An error ends the cell's sweep, so it has no certificate."""
    return replace(cell, level="failing", counts=tally.counts, findings=tally.findings)
