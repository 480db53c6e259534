"""What a worker does for a sweep, whether it is a local process or one of Dask's."""

import os
import sys
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.backends.running import SHARING_A_GPU
from gradharness.floats import FORMATS
from gradharness.grading.grader import Grader
from gradharness.program.model import Program
from gradharness.results.model import CellKey
from gradharness.run.cell_runner import Job, Plan
from gradharness.run.runners import runner_for
from gradharness.run.selection import own_params
from gradharness.run.target import find_target, load_target
from gradharness.run.trial import Trial, Watch
from gradharness.spec.variants import one_program
from gradharness.store import code_digest
from gradharness.sweep import sources
from gradharness.sweep.chunk import Chunk
from gradharness.sweep.fast import FastPath
from gradharness.sweep.patterns import Span
from gradharness.sweep.tally import Tally


@dataclass(frozen=True)
class Setup:
    """One backend, or one user's function, for one command."""

    job: Job
    backend: str | None
    audit: bool
    command: str  # unique, since a Dask worker outlives the command


class Task(NamedTuple):
    """Without a cell, it asks for the digests of the files if it names any, or else the plan."""

    setup: Setup
    key: CellKey | None = None
    span: Span = Span(0, 0)
    files: tuple[str, ...] = ()


class Planned(NamedTuple):
    plan: Plan
    params: dict[tuple[str, str], dict[str, float]]  # by op and implementation
    software: str  # changes with the framework, the devices and the harness
    mathematics: str  # changes with the specs, the parameters and where the user's function lies


class Done(NamedTuple):
    tally: Tally | str  # or why the cell cannot run
    software: str
    sources: sources.Digests  # for a user's function, which may import more as it runs


class _Sweeper:
    def __init__(self, setup: Setup) -> None:
        self.setup, self._runner = setup, runner_for(setup.job, setup.backend)
        self._backend, self._specs = self._runner.backend, self._runner.specs
        offered = self._runner.implementations
        self._implementations = {name: offered[name] for name in offered if name[0] in self._specs}
        versions = self._backend.version(), self._backend.device_versions()
        self.software = repr((*versions, self._backend.devices(), code_digest(("**/*.py",))))
        self._judges: dict[tuple[object, ...], FastPath] = {}

    def plan(self) -> Planned:
        plan = self._runner.plan()
        programs = {name: self._program(*name) for name in self._implementations}
        params = {name: {k: float(v) for k, v in p.params.items()} for name, p in programs.items()}
        for cell in plan.cells:
            own, chosen = params.get((cell.op, cell.impl), {}), self.setup.job.options.params
            if any(chosen.get(name, value) != value for name, value in own.items()):
                cell.not_run = "it does not take these parameters"
        digests = [program.digest for program in programs.values()]
        path = list(dict.fromkeys(sys.path))  # which decides what an import finds
        mathematics = repr((digests, self.setup.job.function and (plan.implementations, path)))
        return Planned(plan, params, self.software, mathematics)

    def run(self, key: CellKey, span: Span, watch: Watch) -> Tally | str:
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
            return Chunk(trial, self._judges[same], self.setup.audit).run(span)
        except NotRun as reason:
            return str(reason)

    def _program(self, op: str, impl: str) -> Program:
        spec, pinned = self._specs[op], self._implementations[op, impl].params or {}
        return one_program(spec, own_params(self.setup.job.options, spec) | dict(pinned))


_sweepers: list[_Sweeper] = []
_one_at_a_time = threading.Lock()  # mpmath's precision is global


def perform(task: Task, watch: Watch = nullcontext) -> Planned | Done | sources.Digests:
    if task.files:
        return sources.digests(task.files)
    is_users = task.setup.job.function is not None
    with _one_at_a_time:
        if not _sweepers or _sweepers[0].setup != task.setup:
            for name, value in SHARING_A_GPU.items():  # a Dask worker was not spawned by us
                os.environ.setdefault(name, value)
            load_target.cache_clear()
            find_target.cache_clear()
            if is_users:
                sources.start_noting()
                sources.forget_edited()
            _sweepers[:] = [_Sweeper(task.setup)]
        sweeper = _sweepers[0]
        if task.key is None:
            return sweeper.plan()
        tally = sweeper.run(task.key, task.span, watch)
        return Done(tally, sweeper.software, sources.loaded() if is_users else {})
