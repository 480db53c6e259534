"""Running a sweep: plan the cells, hand out their chunks, and add up the certificates."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.findings import error_finding
from gradharness.results.model import Cell, Results
from gradharness.run.cluster import pool_for
from gradharness.run.executor import Progress
from gradharness.run.notes import results_of
from gradharness.run.pool import MOST_ON_A_GPU, Pool, cores
from gradharness.run.runner import Job
from gradharness.run.selection import check_impls, chosen_backends
from gradharness.run.tasks import Task
from gradharness.run.worker import Lost
from gradharness.sweep import tasks
from gradharness.sweep.certificate import certified
from gradharness.sweep.journal import Journal
from gradharness.sweep.patterns import Span, spans_between, value_of
from gradharness.sweep.pieces import page_size
from gradharness.sweep.request import Sweep, checked
from gradharness.sweep.sources import Digests
from gradharness.sweep.tally import Tally, total
from gradharness.sweep.tasks import ChunkTask, SweepPlan

_GLIBC_TUNABLES = (
    # Or each batch's arrays would go back to the system, and be faulted in again.
    f"glibc.malloc.mmap_threshold={32 << 20}",
    f"glibc.malloc.trim_threshold={128 << 20}",
    # Or the cached scraps around torch's aligned arrays would split the heap, by over a gigabyte.
    "glibc.malloc.tcache_count=0",
    "glibc.malloc.mxfast=0",
)


def run_sweep(sweep: Sweep, progress: Progress | None = None) -> Results:
    sweep, specs = checked(sweep)
    options = sweep.options
    job = Job(options, function=sweep.function)
    backends = [Task(job, backend) for backend in chosen_backends(options, sweep.function)]
    jobs = options.jobs or (min(cores(), MOST_ON_A_GPU) if "cuda" in options.devices else cores())
    tunables = (*_GLIBC_TUNABLES, os.environ.get("GLIBC_TUNABLES"))  # the last prevail
    environment = {"GLIBC_TUNABLES": ":".join(filter(None, tunables))}
    with closing(pool_for(options.scheduler, jobs, environment)) as pool:
        executor = _SweepExecutor(sweep, pool, progress)
        plans = executor.plan(backends)
        cells = executor.cells(backends, plans)
    return results_of(options, specs, [each.plan for each in plans], cells)


class _SweepExecutor:
    def __init__(self, sweep: Sweep, pool: Pool, progress: Progress | None) -> None:
        self._sweep, self._pool, self._progress = sweep, pool, progress
        self._journals: list[Journal] = []
        self._done = self._total = 0

    def plan(self, backends: Sequence[Task]) -> list[SweepPlan]:
        plans = []
        for task in backends:
            plans += [planned for _, planned in self._pool.map(tasks.plan, [task])]
            if len(backends) > 1:
                self._pool.release()
        check_impls(self._sweep.options, [n for each in plans for n in each.plan.impl_names])
        return plans

    def cells(self, backends: Sequence[Task], plans: Sequence[SweepPlan]) -> list[Cell]:
        chosen = [self._chosen(planned) for planned in plans]
        runnable = [cell for cells in chosen for cell in cells if not cell.not_run]
        self._total = sum(len(self._chunks(cell)) for cell in runnable)
        finished = []
        for task, planned, cells in zip(backends, plans, chosen, strict=True):
            finished += [c if c.not_run else self._sweep_cell(task, planned, c) for c in cells]
            self._pool.release()
        for journal in self._journals:
            journal.discard()
        return finished

    def _chosen(self, planned: SweepPlan) -> list[Cell]:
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

    def _sweep_cell(self, task: Task, planned: SweepPlan, cell: Cell) -> Cell:
        chunks, function, audit = self._chunks(cell), self._sweep.function, self._sweep.audit
        journal = Journal((cell.key, planned.software, planned.mathematics, function, audit))
        self._journals.append(journal)
        if function:
            journal.drop_if_edited(self._digests)
        tallies = {chunk: tally for chunk in chunks if (tally := journal.read(chunk))}
        before, self._done = self._done, self._done + len(chunks)
        self._report(before + len(tallies), cell)
        pending = [ChunkTask(task, cell.key, x, audit) for x in chunks if x not in tallies]
        with closing(self._pool.map(tasks.judge, pending)) as answers:
            for chunk, done in answers:
                if isinstance(done, Lost):
                    return _broken(cell, _lost(cell, chunk.span, done))
                if done.software != planned.software:
                    raise UsageError(
                        "the workers differ in their framework, devices or gradharness"
                    )
                if isinstance(done.tally, str):
                    return replace(cell, not_run=done.tally)
                if "error" in done.tally.counts:
                    return _broken(cell, done.tally)
                tallies[chunk.span] = done.tally
                journal.write(chunk.span, done.tally, done.sources)
                self._report(before + len(tallies), cell)
        tally = total([tallies[chunk] for chunk in chunks], FORMATS[cell.dtype])
        return certified(cell, self._sweep, tally, planned.params[cell.op, cell.impl])

    def _digests(self, files: list[str]) -> Digests:
        ((_, digests),) = self._pool.map(tasks.read_digests, [files])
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
