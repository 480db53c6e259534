"""`gradharness.watch`, `gradharness.diagnose` and the extension of IPython."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from gradharness import plugins
from gradharness.backends import registry
from gradharness.backends.users import parameters_of
from gradharness.diagnosis import attaching, blocks
from gradharness.diagnosis.inquiry import inquire
from gradharness.diagnosis.model import Diagnosis
from gradharness.errors import UsageError
from gradharness.record.sites import definition_of
from gradharness.recording import recorder_of

_notebooks: list[blocks.Notebook] = []


def watch(stop: str = "first") -> AbstractContextManager[None]:
    """Raise `NonFiniteGradient` at the first step that is not finite, or once a fault lasts.

    `stop` is `first`, `lasting` or `never`.
    """
    return blocks.watching(stop)


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext gradharness`."""
    _notebooks.append(blocks.Notebook(shell))


def unload_ipython_extension(shell: Any) -> None:
    _notebooks.pop().close()


def diagnose(loss_fn: Callable[..., Any], *args: Any) -> Diagnosis | None:
    """Why the value or the gradient of `loss_fn(*args)` is not finite. None if both are."""
    if not callable(loss_fn):
        raise UsageError("pass the loss function first, then its arguments")
    with attaching.unwatched():
        backend = _backend_of(args) or _backend_of([loss_fn(*args)]) or _guessed(loss_fn)
        if not (backend and (recorder := recorder_of(backend))):
            raise UsageError(f"the loss must be an array of one of {', '.join(plugins.names())}")
        make_record = recorder.failing_step(loss_fn, args, _names(loss_fn, len(args)))
        return make_record and inquire(backend, definition_of(loss_fn), make_record)


def _names(function: Any, count: int) -> list[str]:
    parameters = parameters_of(getattr(function, "forward", function)) or ()
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD][:count]
    return names + [f"argument {k}" for k in range(len(names), count)]


def _backend_of(things: Sequence[Any]) -> str | None:
    kinds = (kind for thing in _leaves(things) for kind in type(thing).__mro__)
    return next(filter(None, (plugins.owner_of(kind.__module__) for kind in kinds)), None)


def _guessed(function: Any) -> str | None:
    """A framework may compute on numpy's own arrays."""
    with suppress(UsageError):
        return registry.guess(function)
    return None


def _leaves(thing: Any) -> Iterator[Any]:
    if isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _leaves(part)
    else:
        yield thing
