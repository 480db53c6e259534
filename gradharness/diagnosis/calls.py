"""`gradharness.watch` and `gradharness.diagnose`."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from gradharness.diagnosis import session
from gradharness.diagnosis.frameworks import BACKENDS, framework_named
from gradharness.diagnosis.inquiry import inquire
from gradharness.diagnosis.model import Diagnosis, NonFiniteGradient
from gradharness.diagnosis.sites import Site
from gradharness.errors import UsageError
from gradharness.trace.places import definition_of


def watch() -> AbstractContextManager[None]:
    """Raise `NonFiniteGradient` at the first non-finite loss or gradient of torch or JAX."""
    return session.watching(_raise)


def _raise(diagnosis: Diagnosis) -> NoReturn:
    raise NonFiniteGradient(diagnosis)


def diagnose(loss_fn: Callable[..., Any], *args: Any) -> Diagnosis | None:
    """Why the value or the gradient of `loss_fn(*args)` is not finite. None if both are."""
    if not callable(loss_fn):
        raise UsageError("pass the loss function first, then its arguments")
    watched = session.current()
    with watched.paused() if watched else nullcontext():
        backend = _backend_of(args) or _backend_of([loss_fn(*args)])
        if backend is None:
            raise UsageError("the loss must be an array of torch, JAX or Warp")
        make_record = framework_named(backend).evaluate(loss_fn, args)
        return make_record and inquire(backend, Site(*definition_of(loss_fn)), make_record)


def _backend_of(things: Sequence[Any]) -> str | None:
    packages = (
        kind.__module__.partition(".")[0].removesuffix("lib")
        for thing in _leaves(things)
        for kind in type(thing).__mro__
    )
    return next((name for name in packages if name in BACKENDS and name in sys.modules), None)


def _leaves(thing: Any) -> Iterator[Any]:
    if isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _leaves(part)
    else:
        yield thing
