"""Running a request: in spawned workers, or on a function of this process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from gradharness.errors import choose
from gradharness.results.differences import differences
from gradharness.results.model import Cell, CellKey, Results
from gradharness.results.notes import environment, op_note
from gradharness.results.numbers import to_params
from gradharness.run.certifier import Certifier, Plan
from gradharness.run.pool import Pool
from gradharness.run.request import Request
from gradharness.run.selection import chosen_backends, validate
from gradharness.run.target import adopt_function, split_target
from gradharness.spec.model import Spec
from gradharness.vocabulary import KINDS

# Called with how many cells are done, out of how many, and the latest.
Progress = Callable[[int, int, CellKey], None]

# A backend compiles a task's ops together, which pays most under Inductor.
_OPS_IN_A_TASK = 4
_OPS_IN_A_COMPILED_TASK = 25


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Session:
    """Keeps its workers alive from one `run` to the next."""

    def __init__(self, request: Request, target: str | None = None) -> None:
        self._request = request
        self._specs = validate(request)
        self._backends: Sequence[str | None] = [None]
        if request.backends or not target:
            self._backends = chosen_backends(request)
        self._pool = Pool(request, target)
        # Each worker holds a framework, so many cores would otherwise mean much memory.
        self._jobs = request.jobs or min(cores(), 8)
        self._plans: list[Plan] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def plan(self) -> list[CellKey]:
        return list(self._planned())

    def run(
        self, keys: Sequence[CellKey] | None = None, progress: Progress | None = None
    ) -> Results:
        planned = self._planned()
        cells = planned if keys is None else {key: planned[key] for key in keys}
        runnable = {key: cell for key, cell in cells.items() if cell.not_run is None}
        done: dict[CellKey, Cell] = {}

        def deliver(cell: Cell) -> None:
            done[cell.key] = cell
            if progress:
                progress(len(done), len(runnable), cell.key)

        def work(task: dict[CellKey, Cell]) -> None:
            self._pool.run(task, deliver)
            backend = next(iter(task)).backend
            if all(key in done for key in runnable if key.backend == backend):
                self._pool.shrink(backend, keep=0 if keys is None else 1)

        self._in_parallel(work, list(self._tasks(runnable)))
        finished = [done.get(key, cell) for key, cell in cells.items()]
        return _results(self._request, self._specs, self._plans, finished)

    def _planned(self) -> dict[CellKey, Cell]:
        if not self._plans:
            plans = self._in_parallel(self._pool.plan, self._backends)
            for impl in self._request.impls:
                choose(
                    "impl", impl, [*KINDS, *(name for plan in plans for name in plan.impl_names)]
                )
            self._plans = plans
        return {cell.key: cell for plan in self._plans for cell in plan.cells}

    def _tasks(self, cells: Mapping[CellKey, Cell]) -> Iterator[dict[CellKey, Cell]]:
        for backend in dict.fromkeys(key.backend for key in cells):
            ops = list(dict.fromkeys(key.op for key in cells if key.backend == backend))
            # Vector ops take the longest: begun last, they would leave the other workers idle.
            ops.sort(key=lambda op: not any(arg.is_vector for arg in self._specs[op].args))
            size = _OPS_IN_A_COMPILED_TASK if self._request.compiled else _OPS_IN_A_TASK
            for start in range(0, len(ops), size):
                chosen = set(ops[start : start + size])
                yield {
                    k: cell for k, cell in cells.items() if k.backend == backend and k.op in chosen
                }

    def _in_parallel(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        with ThreadPoolExecutor(self._jobs) as threads:
            futures = [threads.submit(function, item) for item in items]
            try:
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self._pool.close()  # which frees the threads that wait on workers
                raise
        return [future.result() for future in futures]


def plan(request: Request) -> list[CellKey]:
    with Session(request) as session:
        return session.plan()


def run(request: Request, progress: Progress | None = None) -> Results:
    with Session(request) as session:
        return session.run(progress=progress)


def run_target(
    request: Request, target: str, backend: str | None, progress: Progress | None = None
) -> Results:
    """A user's `FILE.py:FUNC` or `package.module:FUNC`, for the request's one op."""
    split_target(target)
    with Session(replace(request, backends=(backend,) if backend else ()), target) as session:
        return session.run(progress=progress)


def run_function(request: Request, function: Any, backend: str | None) -> Results:
    """A user's callable, in this process."""
    specs = validate(request)
    certifier = Certifier(request, *adopt_function(function, next(iter(specs)), backend))
    planned = certifier.plan()
    keys = [cell.key for cell in planned.cells]
    with suppress(Exception):  # it only saves time: whatever fails here fails again in its cell
        certifier.prepare(keys)
    done = {cell.key: cell for cell in certifier.run(keys)}
    return _results(request, specs, [planned], [done[key] for key in keys])


def _results(
    request: Request, specs: Mapping[str, Spec], plans: Sequence[Plan], cells: list[Cell]
) -> Results:
    ops = dict.fromkeys(cell.op for cell in cells)
    return Results(
        seed=request.seed,
        environment=environment({plan.backend: plan.facts for plan in plans}),
        cells=cells,
        options={
            "examples": request.examples,
            "level": request.level,
            "where": request.where,
            "rtol": repr(float(request.rtol)),
            "atol": repr(float(request.atol)),
            "params": to_params(request.params),
        },
        ops={op: op_note(specs[op]) for op in ops},
        implementations=[note for plan in plans for note in plan.implementations if note.op in ops],
        differences=differences(cells),
    )
