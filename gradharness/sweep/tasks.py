"""What a worker does for a sweep, whether it is a local process or one of Dask's."""

import hashlib
import sys
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gradharness.backends import registry
from gradharness.backends.base import NotRun
from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.program.model import Program
from gradharness.results.model import CellKey
from gradharness.run.cell_runner import CellRunner, Job, Plan
from gradharness.run.grader import Grader
from gradharness.run.selection import chosen_specs, own_params
from gradharness.run.target import load_target
from gradharness.run.trial import Trial, Watch
from gradharness.spec.variants import one_program
from gradharness.sweep.chunk import Chunk
from gradharness.sweep.fast import FastPath
from gradharness.sweep.patterns import Span
from gradharness.sweep.tally import Tally

_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Setup:
    """One backend, or one user's function, for one command."""

    options: Options
    backend: str | None
    function: str | None
    audit: bool
    command: str  # unique, since a Dask worker outlives the command


class Task(NamedTuple):
    """Without a cell, it asks for the plan."""

    setup: Setup
    key: CellKey | None = None
    span: Span = Span(0, 0)


class Planned(NamedTuple):
    plan: Plan
    params: dict[tuple[str, str], dict[str, float]]  # by op and implementation
    software: str  # changes with the framework, the devices and the harness
    mathematics: str  # changes with the specs, the parameters and the user's code


class Done(NamedTuple):
    tally: Tally | str  # or why the cell cannot run
    software: str


class _Sweeper:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._specs = chosen_specs(setup.options)
        self._user = None
        if setup.function:
            op = next(iter(self._specs))
            self._backend, self._user = load_target(setup.function, op, setup.backend)
        else:
            self._backend = registry.load(str(setup.backend))
        offered = [self._user] if self._user else self._backend.implementations()
        self._implementations = {(i.op, i.name): i for i in offered if i.op in self._specs}
        self.software = repr((self._backend.version(), self._backend.devices(), _harness_digest()))
        self._flushes = cache(self._backend.flushes)
        self._judges: dict[tuple[object, ...], FastPath] = {}

    def plan(self) -> Planned:
        plan = CellRunner(Job(self.setup.options), self._backend, self._user).plan()
        problems = {name: self._program(*name) for name in self._implementations}
        params = {name: {k: float(v) for k, v in p.params.items()} for name, p in problems.items()}
        for cell in plan.cells:
            own, chosen = params.get((cell.op, cell.impl), {}), self.setup.options.params
            if any(chosen.get(name, value) != value for name, value in own.items()):
                cell.not_run = "it does not take these parameters"
        digests = [program.digest for program in problems.values()]
        return Planned(plan, params, self.software, repr((digests, self._user and _users_files())))

    def run(self, key: CellKey, span: Span, watch: Watch) -> Tally | str:
        program, fmt = self._program(key.op, key.impl), FORMATS[key.dtype]
        flushes = self._flushes(key.dtype, key.device, key.compiled)
        same = (program.digest, key.dtype, key.mode, flushes)
        if same not in self._judges:
            self._judges = {same: FastPath(program, fmt, key.mode, flushes)}
        implementation = self._implementations[key.op, key.impl]
        trial = Trial(
            self._backend, implementation, key, Grader(program, fmt, persistent=False), watch
        )
        try:
            return Chunk(trial, self._judges[same], self.setup.audit).run(span)
        except NotRun as reason:
            return str(reason)

    def _program(self, op: str, impl: str) -> Program:
        spec, pinned = self._specs[op], self._implementations[op, impl].params or {}
        return one_program(spec, own_params(self.setup.options, spec) | dict(pinned))


@cache
def _harness_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _users_files() -> list[tuple[str, int, int]]:
    """The size and time of every module loaded, one of which holds the user's function."""
    found = []
    for module in list(sys.modules.values()):
        with suppress(OSError, TypeError, KeyError):
            status = Path(file := vars(module)["__file__"]).stat()
            found.append((file, status.st_size, status.st_mtime_ns))
    return sorted(found)


_sweepers: list[_Sweeper] = []
_one_at_a_time = threading.Lock()  # mpmath's precision is global


def perform(task: Task, watch: Watch = nullcontext) -> Planned | Done:
    with _one_at_a_time:
        if not _sweepers or _sweepers[0].setup != task.setup:
            _sweepers[:] = [_Sweeper(task.setup)]
        sweeper = _sweepers[0]
        if task.key is None:
            return sweeper.plan()
        return Done(sweeper.run(task.key, task.span, watch), sweeper.software)
