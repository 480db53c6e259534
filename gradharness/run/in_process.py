"""What `Pool` does, for a callable of this process, in the caller's own thread."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradharness.results.model import Cell, CellKey
from gradharness.run.cell_runner import CellRunner, Job, Plan
from gradharness.run.target import adopt_function


class InProcess:
    def __init__(self, job: Job, function: Any) -> None:
        self._job, self._function = job, function

    def plan(self, backends: Sequence[str | None]) -> list[Plan]:
        (op,), (backend,) = self._job.options.ops, backends
        self._runner = CellRunner(self._job, *adopt_function(self._function, op, backend))
        return [self._runner.plan()]

    def run(
        self,
        tasks: Sequence[Mapping[CellKey, Cell]],
        deliver: Callable[[Cell], None],
        more_to_come: bool,
    ) -> None:
        for keys in map(list, tasks):
            self._runner.prepare(keys)
            for cell in self._runner.run(keys):
                deliver(cell)

    def close(self) -> None:
        """There is no worker to end."""
