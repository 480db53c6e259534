"""Watching a part of a program from within: a `with` block, or the cells of a notebook."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gradharness.diagnosis import attaching, settings
from gradharness.diagnosis.listeners import Listener
from gradharness.diagnosis.model import Diagnosis, NonFiniteGradient
from gradharness.diagnosis.processes import new_run
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.settings import StopRule, say
from gradharness.errors import Unsupported, choose


class _Raising(Listener):
    def __init__(self, stop: str) -> None:
        super().__init__(StopRule(choose("stop", stop, map(str, StopRule))))
        settings.check_limits()
        self._thread = threading.current_thread()
        self.unraised: Exception | None = None  # in the thread that began the watch

    def on_fault(self, diagnosis: Diagnosis) -> None:
        if self.stop is StopRule.NEVER:
            say(f"the run goes on, though this fault lasts:\n{diagnosis}")
            return
        diagnosis.replay = None  # or else the exception would hold every array of the step
        if threading.current_thread() is not self._thread:
            self.unraised = self.unraised or NonFiniteGradient(diagnosis)
        raise NonFiniteGradient(diagnosis)

    def on_refusal(self, error: Unsupported) -> None:
        self.unraised = self.unraised or error

    def raise_the_rest(self) -> None:
        error, self.unraised = self.unraised, None
        if error:
            raise error


@contextmanager
def _variables(changed: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changed}
    os.environ.update(changed)
    try:
        yield
    finally:
        for name, text in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if text is None else {name: text})


@contextmanager
def _listening(listener: Listener) -> Iterator[Session]:
    if session := attaching.current():
        session.listeners.append(listener)
        try:
            yield session
        finally:
            session.listeners[1:] = [x for x in session.listeners[1:] if x is not listener]
    else:
        with (session := attaching.begin(listener)).stack:
            yield session


@contextmanager
def watching(stop: str) -> Iterator[None]:
    listener, is_outermost = _Raising(stop), attaching.current() is None
    with ExitStack() as stack:
        run = stack.enter_context(new_run(listener.stop))
        if is_outermost:
            stack.enter_context(_variables(run.variables()))
        session = stack.enter_context(_listening(listener))
        listener.raise_the_rest()
        steps = session.counts[0]

        def finish(error: BaseException | None) -> None:
            if (found := run.diagnosis()) and found[0].lasting:
                listener.on_fault(found[0])
            listener.raise_the_rest()
            session.finish(error)
            listener.raise_the_rest()

        try:
            yield
        except (Exception, SystemExit) as error:
            if not isinstance(error, NonFiniteGradient):
                finish(error)
            raise
        finish(None)
        if session.counts[0] == steps and not run.counts():
            warnings.warn("gradharness.watch() saw no gradient", RuntimeWarning, stacklevel=3)


class Notebook:
    """Each cell is a run of its own: a step that is not finite at its end is a lasting fault."""

    def __init__(self, shell: Any) -> None:
        self._listener, self._stack = _Raising(StopRule.LASTING), ExitStack()
        self._session = self._stack.enter_context(_listening(self._listener))
        self._listener.raise_the_rest()
        shell.events.register("post_run_cell", self._after_a_cell)
        self._stack.callback(shell.events.unregister, "post_run_cell", self._after_a_cell)

    def _after_a_cell(self, result: Any) -> None:
        error = result.error_in_exec if result else None
        try:
            if not isinstance(error, NonFiniteGradient):
                self._session.finish(error)
                self._listener.raise_the_rest()
        except NonFiniteGradient as fault:
            print(fault)
        except Unsupported as refusal:
            say(str(refusal))

    def close(self) -> None:
        self._stack.close()
