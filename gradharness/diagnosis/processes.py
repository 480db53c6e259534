"""The processes of a watched run. Each leaves its counts and its diagnosis in one folder.

A child finds the folder in its environment, and `startup/sitecustomize.py` makes it look there.
"""

import atexit
import json
import mmap
import os
import sys
from collections.abc import Iterator, Mapping, MutableSequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from gradharness.diagnosis import attaching
from gradharness.diagnosis.listeners import Listener
from gradharness.diagnosis.settings import StopRule, say
from gradharness.errors import Unsupported, describe
from gradharness.files import write_atomically

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis

_VARIABLE = "GRADHARNESS_WATCH"
_STARTUP = str(Path(__file__).with_name("startup"))


class Run(NamedTuple):
    folder: str
    stop: StopRule
    project: str
    saves_steps: bool = False

    def variables(self) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
        return {_VARIABLE: json.dumps(self), "PYTHONPATH": path}

    def counts(self) -> list[tuple[int, int]]:
        """For each process that took a step: its steps, and those that were not finite."""
        found = (memoryview(x.read_bytes()).cast("q") for x in Path(self.folder).glob("*.counts"))
        return [(own[0], own[1]) for own in found]

    def is_named_in(self, environment: Mapping[str, str]) -> bool:
        return environment.get(_VARIABLE) == json.dumps(self)

    def processes(self) -> list[int]:
        """Those that took a step, whose parent may have ended since."""
        return [int(path.stem) for path in Path(self.folder).glob("*.counts")]

    def stopping(self) -> list[int]:
        """The processes that have found a lasting fault."""
        return [int(path.stem) for path in Path(self.folder).glob("*.fault")]

    def refusal(self) -> str | None:
        return next((x.read_text("utf-8") for x in Path(self.folder).glob("*.refusal")), None)

    def diagnosis(self) -> "tuple[Diagnosis, dict[str, Path]] | None":
        """The one from where the fault began, with the files that replay its step."""
        paths = [*Path(self.folder).glob("*.fault"), *Path(self.folder).glob("*.recovery")]
        if not paths:
            return None
        from gradharness.diagnosis.model import Diagnosis

        found = [
            (Diagnosis.from_message(json.loads(x.read_bytes())), _files_beside(x)) for x in paths
        ]
        return min(found, key=lambda pair: (pair[0].precedence, not pair[1]))


def _files_beside(diagnosis: Path) -> dict[str, Path]:
    return {path.name: path for path in Path(f"{diagnosis}-step").glob("*")}


@contextmanager
def new_run(stop: StopRule, saves_steps: bool = False) -> Iterator[Run]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="gradharness-watch-", ignore_cleanup_errors=True) as folder:
        yield Run(folder, stop, os.getcwd(), saves_steps)


class _Child(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run.stop)
        self._run, self._process = run, os.getpid()
        self._is_ending = self._has_stopped = False

    def _file(self, kind: str) -> Path:
        return Path(self._run.folder, f"{self._process}.{kind}")

    def counts(self) -> MutableSequence[int]:
        """In a mapped file, so that they outlast a kill."""
        self.await_the_end()
        if not os.path.isdir(self._run.folder):  # the process has outlived the watch
            return [0, 0]
        write_atomically(self._file("counts"), bytes(16))
        with self._file("counts").open("r+b") as file:
            return cast(MutableSequence[int], memoryview(mmap.mmap(file.fileno(), 0)).cast("q"))

    def await_the_end(self) -> None:
        """The last to ask is the first to run, so a framework's own clean-up comes after ours."""
        atexit.register(self._end)
        if multiprocessing := sys.modules.get("multiprocessing.util"):  # its forks skip `atexit`
            multiprocessing.Finalize(None, self._end, exitpriority=100)

    def _end(self) -> None:
        is_due = not (self._is_ending or self._has_stopped) and self._process == os.getpid()
        if is_due and (session := attaching.current()):
            self._is_ending = True
            session.finish(getattr(sys, "last_value", None))

    def on_fault(self, diagnosis: "Diagnosis") -> None:
        if not self._has_stopped and not self._leave("fault", diagnosis):
            return
        self._has_stopped = True
        if self.stop is StopRule.NEVER:
            say(f"the run goes on, though this fault lasts:\n{diagnosis}")
        elif not self._is_ending:
            raise SystemExit(1)

    def on_recovery(self, diagnosis: "Diagnosis") -> None:
        super().on_recovery(diagnosis)
        self._leave("recovery", diagnosis)

    def on_refusal(self, error: Unsupported) -> None:
        if os.path.isdir(self._run.folder) and not self._file("refusal").exists():
            write_atomically(self._file("refusal"), str(error))

    def _leave(self, kind: str, diagnosis: "Diagnosis") -> bool:
        """False if nobody is left to read it."""
        if not os.path.isdir(self._run.folder):
            return False
        for stream in (sys.stdout, sys.stderr):  # the process may now be ended
            with suppress(Exception):
                stream.flush()
        if self._run.saves_steps and diagnosis.replay:
            try:
                for name, content in diagnosis.replay().items():
                    write_atomically(self._file(f"{kind}-step") / name, content)
            except Exception as error:
                say(f"the step could not be saved ({describe(error)})")
        write_atomically(self._file(kind), json.dumps(diagnosis.as_message()))
        return True


def _own_run() -> Run | None:
    if not (text := os.environ.get(_VARIABLE)):
        return None
    folder, stop, *rest = json.loads(text)
    return Run(folder, StopRule(stop), *rest)


def _after_a_fork() -> None:
    if session := attaching.current():
        run = _own_run()
        session.forked(_Child(run) if run else Listener(StopRule.NEVER))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_a_fork)


def join_the_run() -> None:
    """As Python starts. The workers of a check meet NaNs on purpose, and are left alone."""
    if (run := _own_run()) and "gradharness_worker" not in sys._xoptions:
        attaching.begin(child := _Child(run), run.project)
        child.await_the_end()
