"""The span of a program that is watched, whichever framework it turns out to use."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from wrapt import register_post_import_hook

from gradharness import plugins
from gradharness.backends import registry
from gradharness.errors import Unsupported
from gradharness.record.sites import Site, here
from gradharness.safe._hooks import reaching_into

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis
    from gradharness.record.model import Record

Report = Callable[["Diagnosis"], NoReturn]


class Session:
    def __init__(self, report: Report) -> None:
        self.reports = [report]  # one for each watch that the program is inside
        self.is_paused = False
        self.project = os.getcwd()
        self.stack = ExitStack()
        self.at_end: list[Callable[[], None]] = []  # these may still report

    def report(self, diagnosis: "Diagnosis", step: int) -> NoReturn:
        diagnosis.step = step
        self.reports[-1](diagnosis)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        """It is raised again at the end, since the script may catch it and go on unwatched."""
        try:
            yield
        except Unsupported as error:
            self.at_end.append(partial(_raise, error))
            raise

    def diagnose(
        self, backend: str, make_record: Callable[[], "Record"], site: Site | None = None
    ) -> "Diagnosis":
        """For a step that is not finite, and was taken at the site."""
        # Late, since a sound run needs none of it.
        from gradharness.diagnosis.inquiry import inquire
        from gradharness.recording import recorder_of

        site = site or here()
        # Paths are shown from where the watch began, though the script may have moved.
        with self.paused(), self.noting_refusal(), chdir(self.project):
            recorder_of(backend)
            return inquire(backend, site, make_record)

    def attach(self, backend: str) -> None:
        with reaching_into(backend):
            self.stack.enter_context(registry.backend_class(backend).watching(self))


_current: list[Session] = []
_awaited: set[str] = set()


def current() -> Session | None:
    return _current[0] if _current else None


def after_import(name: str, action: Callable[[Session], None]) -> None:
    """A script may set variables before it imports its framework, so we must not do that first."""

    def imported(_: ModuleType) -> None:
        _awaited.discard(name)
        if session := current():
            with session.noting_refusal():
                action(session)

    if name not in _awaited:
        _awaited.add(name)
        register_post_import_hook(imported, name)


@contextmanager
def watching(report: Report) -> Iterator[None]:
    if outer := current():
        outer.reports.append(report)
        try:
            yield
        finally:
            outer.reports.pop()
        return
    _current.append(session := Session(report))
    with session.stack:
        session.stack.callback(_current.clear)
        for backend in plugins.names():
            after_import(backend, lambda own, backend=backend: own.attach(backend))  # type: ignore[misc]
        try:
            yield
        except (Exception, SystemExit):
            _finish(session)
            raise
        _finish(session)


def _raise(error: Exception) -> NoReturn:
    raise error


def _finish(session: Session) -> None:
    for action in session.at_end:
        action()
