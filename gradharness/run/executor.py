"""The one executor, behind every command that samples, the Python API and the suite."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

from gradharness.errors import UsageError
from gradharness.options import Options
from gradharness.results.gate.gate import Gate
from gradharness.results.model import Cell, CellKey, Results, Witness, grouped
from gradharness.results.not_run import is_of_a_gradient
from gradharness.run import tasks
from gradharness.run.cluster import pool_for
from gradharness.run.loading import runner_for
from gradharness.run.notes import results_of
from gradharness.run.pool import MOST_ON_A_GPU, MOST_WORKERS, cores
from gradharness.run.progress import Advance
from gradharness.run.runner import Job, Like, Plan
from gradharness.run.selection import check_impls, chosen_backends, shard_of, validate
from gradharness.run.tasks import Task

# Called with how much is done, out of how much, and the latest cell.
Progress = Callable[[int, int, CellKey], None]

# A backend compiles a task's ops together, which pays most under Inductor.
_OPS_IN_A_TASK = 4
_OPS_IN_A_COMPILED_TASK = 25


class Executor:
    """Refuses what is wrong at once, and keeps its workers from one `run` to the next."""

    def __init__(
        self,
        options: Options,
        function: Any = None,
        point: Witness | None = None,
        name: str | None = None,
        like: Like | None = None,
        witnesses: Mapping[CellKey, tuple[Witness, ...]] | None = None,
    ) -> None:
        """Of the backends' own tables, or of a user's function for the options' one op.

        A callable runs in this process; all else, `FILE.py:FUNC` too, in spawned workers.
        With a point, that alone is judged. A name replaces the function's own.
        With `like`, the function has no op, and is traced.
        Witnesses replace those of the options' baseline.
        """
        self._options, self.gate = options, Gate(options)
        self._specs = {} if like else validate(options)
        self._backends = chosen_backends(options, function)
        witnesses = self.gate.witnesses if witnesses is None else witnesses
        job = Job(options, witnesses, point, function, name, self.gate.owners, like)
        job = replace(job, recorded=self.gate.recorded_rows, known_errors=self.gate.known_errors)
        self._here = runner_for(job, None) if callable(function) else None
        # A cluster's workers have another working directory.
        specs = tuple(path.resolve() for path in options.specs)
        self._job = (
            job
            if options.scheduler is None
            else replace(job, options=replace(options, specs=specs))
        )
        self._pool = pool_for(options.scheduler, options.jobs or min(cores(), MOST_WORKERS))
        self._plans: list[Plan] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers. They start again if more is run."""
        self._pool.close()

    def plan(self) -> dict[CellKey, Cell]:
        """Every cell that the options select. Those that cannot run already say why."""
        if not self._plans:
            plans = [self._here.plan()] if self._here else self._plans_of_workers()
            check_impls(self._options, [name for plan in plans for name in plan.impl_names])
            self._plans = plans
            self._specs |= {name: spec for plan in plans for name, spec in plan.specs.items()}
            self.gate.claims = {row: owner for plan in plans for row, owner in plan.claims.items()}
        cells = {cell.key: cell for plan in self._plans for cell in plan.cells}
        if self._options.shard is None:
            return cells
        asked = [cell for cell in cells.values() if is_of_a_gradient(cell)] or cells.values()
        if all(cell.not_run for cell in asked):
            why = next((cell.not_run for cell in asked), "no cell matches the filters")
            raise UsageError(f"no point was judged: {why}")
        own = shard_of(cells, *self._options.shard)
        return {key: cell for key, cell in cells.items() if key in own}

    def run(
        self, keys: Sequence[CellKey] | None = None, progress: Progress | None = None
    ) -> Results:
        """Some of the planned cells, or all."""
        planned = self.plan()
        cells = planned if keys is None else {key: planned[key] for key in keys}
        runnable = [cell for cell in cells.values() if cell.not_run is None]
        judged = self.judge(runnable, more_to_come=keys is not None, progress=progress)
        for done, cell in enumerate(judged, 1):
            cells[cell.key] = cell
            if progress:
                progress(done, len(runnable), cell.key)
        return self.results(list(cells.values()))

    def judge(
        self,
        cells: Sequence[Cell],
        more_to_come: bool,
        deadline: float | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Cell]:
        """Planned cells that can run, each as it ends. `progress` is told of work within them."""
        for answer in self._answers(cells, more_to_come, deadline):
            if isinstance(answer, Cell):
                yield answer
            elif progress:
                progress(*answer)

    def _answers(
        self, cells: Sequence[Cell], more_to_come: bool, deadline: float | None
    ) -> Iterator[Cell | Advance]:
        if self._here:
            self._here.prepare(keys := [cell.key for cell in cells])
            yield from self._here.run(keys)
            return
        on_gpu = any(cell.device != "cpu" for cell in cells)
        most = MOST_ON_A_GPU if on_gpu and not self._options.jobs else None
        left = Counter(cell.backend for cell in cells)
        with closing(self._pool.map(tasks.judge, [*self._tasks(cells)], most, deadline)) as answers:
            for task, cell in answers:
                yield cell
                if isinstance(cell, Advance):
                    continue
                left[cell.backend] -= 1
                if not left[cell.backend]:
                    self._pool.release(task.framework, keep=int(more_to_come))

    def results(self, cells: list[Cell]) -> Results:
        return results_of(self._options, self._specs, self._plans, cells)

    def _plans_of_workers(self) -> list[Plan]:
        wanted = [Task(replace(self._job, witnesses={}), backend) for backend in self._backends]
        plans = {task.backend: plan for task, plan in self._pool.map(tasks.plan, wanted)}
        return [plans[backend] for backend in self._backends]

    def _tasks(self, cells: Sequence[Cell]) -> Iterator[Task]:
        size = _OPS_IN_A_COMPILED_TASK if self._options.compiled else _OPS_IN_A_TASK
        for backend, own in grouped(cells, lambda cell: cell.backend).items():
            ops = list(dict.fromkeys(cell.op for cell in own))
            # Ops of arrays take the longest: begun last, they would leave the other workers idle.
            ops.sort(key=lambda op: not any(arg.axes for arg in self._specs[op].args))
            for start in range(0, len(ops), size):
                chosen = {cell.key: cell for cell in own if cell.op in ops[start : start + size]}
                witnesses = {key: self._job.witnesses.get(key, ()) for key in chosen}
                yield Task(replace(self._job, witnesses=witnesses), backend, chosen)
