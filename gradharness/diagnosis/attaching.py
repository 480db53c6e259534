"""The one session of a process, which attaches to each framework as the program imports it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import ModuleType

from wrapt import register_post_import_hook

from gradharness import plugins
from gradharness.diagnosis.listeners import Listener
from gradharness.diagnosis.session import Session
from gradharness.safe._hooks import reaching_into

_current: list[Session] = []
_awaited: set[str] = set()


def current() -> Session | None:
    return _current[0] if _current else None


def unwatched() -> AbstractContextManager[None]:
    """For our own work inside a watched program, which meets NaNs on purpose."""
    return _current[0].paused() if _current else nullcontext()


def after_import(name: str, action: Callable[[Session], AbstractContextManager[object]]) -> None:
    """A script may set variables before it imports its framework, so we must not do that first."""

    def imported(_: ModuleType) -> None:
        _awaited.discard(name)
        if session := current():
            with session.sheltered():
                session.stack.enter_context(action(session))

    if name not in _awaited:
        _awaited.add(name)
        register_post_import_hook(imported, name)


@contextmanager
def _watcher(backend: str, session: Session) -> Iterator[None]:
    from gradharness.backends import registry

    with reaching_into(backend):
        session.stack.enter_context(registry.backend_class(backend).watching(session))
    yield


def begin(listener: Listener, project: str | None = None) -> Session:
    """It ends when its stack is closed."""
    _current.append(session := Session(listener, project))
    session.stack.callback(_current.clear)
    for backend in plugins.names():
        after_import(backend, partial(_watcher, backend))
    return session
