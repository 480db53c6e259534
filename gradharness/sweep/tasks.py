"""The tasks of a sweep: to plan a backend's cells, and to judge one chunk of inputs."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.exact.program.model import Program
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.judge.grader import Grader
from gradharness.results.model import CellKey
from gradharness.run import tasks
from gradharness.run.loading import runner_for
from gradharness.run.pool import Pool
from gradharness.run.runner import CellWatch, Plan
from gradharness.run.selection import own_params
from gradharness.run.tasks import Task
from gradharness.run.trial import Trial, Watch
from gradharness.run.worker import Lost
from gradharness.store import code_digest
from gradharness.sweep import sources
from gradharness.sweep.chunk import Chunk
from gradharness.sweep.fast import FastPath
from gradharness.sweep.patterns import Span
from gradharness.sweep.tally import Tally


class ChunkTask(NamedTuple):
    task: Task  # of its backend
    key: CellKey
    span: Span
    audit: bool


class SweepPlan(NamedTuple):
    plan: Plan
    params: dict[tuple[str, str], dict[str, float]]  # by op and implementation
    software: str  # changes with the framework, the devices and the harness
    mathematics: str  # changes with the specs, the parameters and where the user's function lies


class Done(NamedTuple):
    tally: Tally | str  # or why the cell cannot run
    software: str
    sources: sources.Digests  # for a user's function, which may import more as it runs


class _Sweeper:
    def __init__(self, task: Task) -> None:
        self.task, self._runner = task, runner_for(task.job, task.backend)
        self._backend, self._specs = self._runner.backend, self._runner.specs
        offered = self._runner.implementations
        self._implementations = {name: offered[name] for name in offered if name[0] in self._specs}
        versions = self._backend.version(), self._backend.device_versions()
        self.software = repr((*versions, self._backend.devices(), code_digest(("**/*.py",))))
        self._judges: dict[tuple[object, ...], FastPath] = {}

    def plan(self) -> SweepPlan:
        plan = self._runner.plan()
        programs = {name: self._program(*name) for name in self._implementations}
        params = {name: {k: float(v) for k, v in p.params.items()} for name, p in programs.items()}
        for cell in plan.cells:
            own, chosen = params.get((cell.op, cell.impl), {}), self.task.job.options.params
            if any(chosen.get(name, value) != value for name, value in own.items()):
                cell.not_run = "it does not take these parameters"
        digests = [program.digest for program in programs.values()]
        path = list(dict.fromkeys(sys.path))  # which decides what an import finds
        mathematics = repr((digests, self.task.job.function and (plan.implementations, path)))
        return SweepPlan(plan, params, self.software, mathematics)

    def run(self, chunk: ChunkTask, watch: Watch) -> Tally | str:
        key = chunk.key
        program, fmt = self._program(key.op, key.impl), FORMATS[key.dtype]
        implementation = self._implementations[key.op, key.impl]
        trial = Trial(
            self._backend, implementation, key, Grader(program, fmt, persistent=False), watch
        )
        flushes = trial.flushes(np.ones((1, program.n)))
        same = (program.digest, key.dtype, key.mode, flushes)
        if same not in self._judges:
            self._judges = {same: FastPath(program, fmt, key.mode, flushes)}
        try:
            return Chunk(trial, self._judges[same], chunk.audit).run(chunk.span)
        except NotRun as reason:
            return str(reason)

    def _program(self, op: str, impl: str) -> Program:
        spec, pinned = self._specs[op], self._implementations[op, impl].params or {}
        return one_program(spec, own_params(self.task.job.options, spec) | dict(pinned))


_sweepers: list[_Sweeper] = []  # that of this worker's latest task


def _sweeper_for(task: Task) -> _Sweeper:
    if not _sweepers or _sweepers[0].task != task:
        if task.job.function:
            sources.start_noting()
        _sweepers[:] = [_Sweeper(task)]
    return _sweepers[0]


def plan(pool: Pool, task: Task) -> Iterator[SweepPlan]:
    return tasks.plan(pool, task, _plan_here)


def _plan_here(watch: CellWatch, task: Task) -> Iterator[SweepPlan]:
    yield _sweeper_for(task).plan()


def judge(pool: Pool, chunk: ChunkTask, retries: bool = True) -> Iterator[Done | Lost]:
    """A chunk that twice costs a worker is lost."""
    task = chunk.task
    try:
        yield from pool.ask(task.framework, _judge_here, (chunk,), task.job.options.timeout, None)
    except Lost as loss:
        yield from judge(pool, chunk, retries=False) if retries else [loss]


def _judge_here(watch: CellWatch, chunk: ChunkTask) -> Iterator[Done]:
    sweeper = _sweeper_for(chunk.task)
    tally = sweeper.run(chunk, partial(watch, chunk.key))
    yield Done(tally, sweeper.software, sources.loaded() if chunk.task.job.function else {})


def read_digests(pool: Pool, files: Sequence[str]) -> Iterator[sources.Digests]:
    """Where the workers are, which may be another machine."""
    yield sources.digests(files)
