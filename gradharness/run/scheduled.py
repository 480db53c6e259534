"""Cells run on a Dask cluster. There too each runs in a spawned worker, which may crash or hang."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from gradharness.errors import UsageError
from gradharness.results.model import Cell
from gradharness.run.cell_runner import Job, Plan
from gradharness.run.cluster import DaskWorkers
from gradharness.run.spawned import Deliver, Spawned, Task
from gradharness.run.worker import Lost

_ATTEMPTS = 3  # in each, Dask itself tries a task on several workers


class Scheduled:
    def __init__(self, job: Job, address: str) -> None:
        # The cluster's workers have another working directory, and one thread for each task.
        specs = tuple(path.resolve() for path in job.options.specs)
        self._job = replace(job, options=replace(job.options, specs=specs, jobs=1, scheduler=None))
        self._cluster = DaskWorkers(address, _perform)
        self.close = self._cluster.close

    def plan(self, backends: Sequence[str | None]) -> list[Plan]:
        job, plans = replace(self._job, witnesses={}), {}
        for (_, backend), plan in self._cluster.map([(job, backend) for backend in backends]):
            if isinstance(plan, Lost):
                raise UsageError(f"cannot load {backend}: {plan}")
            plans[backend] = plan
        return [plans[backend] for backend in backends]

    def run(self, tasks: Sequence[Task], deliver: Deliver, more_to_come: bool) -> None:
        pending = [(self._job_for(task), task) for task in tasks]
        for _ in range(_ATTEMPTS):
            lost = []
            for request, cells in self._cluster.map(pending):
                if isinstance(cells, Lost):
                    lost.append(request)
                    continue
                for cell in cells:
                    deliver(cell)
            if not (pending := lost):
                return
        # A cell that crashes kills only its spawned worker, so this is no verdict on any.
        raise UsageError("the Dask workers keep dying; see their logs, and their memory limit")

    def _job_for(self, task: Task) -> Job:
        witnesses = self._job.witnesses
        return replace(
            self._job, witnesses={key: witnesses[key] for key in task if key in witnesses}
        )


def _perform(request: tuple[Job, Task | str | None]) -> Plan | list[Cell]:
    """On the cluster: a task's cells, or given a backend its plan."""
    job, task = request
    with closing(Spawned(job)) as workers:
        if task is None or isinstance(task, str):
            return workers.plan([task])[0]
        cells: list[Cell] = []
        workers.run([task], cells.append, more_to_come=False)
        return cells
