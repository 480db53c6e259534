"""The one executor, behind every command that samples, the Python API and the suite."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from gradharness.errors import UsageError
from gradharness.gate.gate import Gate
from gradharness.options import Options
from gradharness.results.model import Cell, CellKey, Results, Witness
from gradharness.results.not_run import is_of_a_gradient
from gradharness.run.cell_runner import Job, Like, Plan
from gradharness.run.notes import results_of
from gradharness.run.runners import runner_for
from gradharness.run.scheduled import Scheduled
from gradharness.run.selection import check_impls, chosen_backends, validate
from gradharness.run.shards import shard_of
from gradharness.run.spawned import Deliver, Spawned, Task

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
        address = options.scheduler
        self._workers = Spawned(job) if address is None else Scheduled(job, address)
        self._plans: list[Plan] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers. They start again if more is run."""
        self._workers.close()

    def plan(self) -> dict[CellKey, Cell]:
        """Every cell that the options select. Those that cannot run already say why."""
        if not self._plans:
            plans = [self._here.plan()] if self._here else self._workers.plan(self._backends)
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
        runnable = {key: cell for key, cell in cells.items() if cell.not_run is None}
        done: dict[CellKey, Cell] = {}

        def deliver(cell: Cell) -> None:
            done[cell.key] = cell
            if progress:
                progress(len(done), len(runnable), cell.key)

        self.judge(runnable, deliver, more_to_come=keys is not None)
        return self.results([done.get(key, cell) for key, cell in cells.items()])

    def judge(self, cells: Task, deliver: Deliver, more_to_come: bool) -> None:
        """Planned cells that can run. Each is delivered as it ends, from any thread."""
        if self._here:
            self._here.prepare(list(cells))
            for cell in self._here.run(list(cells)):
                deliver(cell)
        else:
            self._workers.run(list(self._tasks(cells)), deliver, more_to_come)

    def results(self, cells: list[Cell]) -> Results:
        return results_of(self._options, self._specs, self._plans, cells)

    def _tasks(self, cells: Task) -> Iterator[Task]:
        size = _OPS_IN_A_COMPILED_TASK if self._options.compiled else _OPS_IN_A_TASK
        for backend in dict.fromkeys(key.backend for key in cells):
            own = {key: cell for key, cell in cells.items() if key.backend == backend}
            ops = list(dict.fromkeys(key.op for key in own))
            # Ops of arrays take the longest: begun last, they would leave the other workers idle.
            ops.sort(key=lambda op: not any(arg.axes for arg in self._specs[op].args))
            for start in range(0, len(ops), size):
                chosen = ops[start : start + size]
                yield {key: cell for key, cell in own.items() if key.op in chosen}
