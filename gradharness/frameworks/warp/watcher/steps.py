"""Watching Warp: the loss and the gradients are screened after each `Tape.backward`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp

from gradharness.diagnosis.failure import Failure
from gradharness.diagnosis.session import Session
from gradharness.diagnosis.variables import variable_names
from gradharness.frameworks.warp.recorder.launches import CopiedTape, memory_of, numbers_of
from gradharness.frameworks.warp.watcher.gauge import are_finite
from gradharness.record.sites import here


@contextmanager
def watching(session: Session) -> Iterator[None]:
    plain, watcher = wp.Tape.backward, _Watcher(session)

    @wraps(plain)
    def backward(tape: Any, loss: Any = None, grads: Any = None) -> None:
        if session.is_paused:
            plain(tape, loss, grads)
            return
        seeds = []
        with session.sheltered():
            seeds = _seeds(tape, loss, grads or {})
        plain(tape, loss, grads)
        with session.sheltered():
            watcher.screen(tape, loss, seeds)

    with patch.object(wp.Tape, "backward", backward):
        yield


def _last_arrays(tape: Any) -> list[Any]:
    last = next((x for x in reversed(tape.launches) if not callable(x)), None)
    args = [*last[3], *last[4]] if last else []
    return [x for x in args if isinstance(x, wp.array) and x.requires_grad]


def _is_capturing(tape: Any) -> bool:
    return any(x[5].is_capturing for x in tape.launches[-1:] if not callable(x))


def _seeds(tape: Any, loss: Any, given: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """Each array with its cotangent, or with None for ones. The backward pass uses them up."""
    if _is_capturing(tape):
        return []
    if loss is None and not given:  # the script has filled the gradients in by itself
        given = {x: x.grad for x in _last_arrays(tape)}
    own = [(array, wp.clone(seed)) for array, seed in given.items()]
    return own if loss is None else [(loss, None), *own]


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._had_bad_gradients: set[Any] = set()  # the memory of those that were finite themselves

    def screen(self, tape: Any, loss: Any, seeds: list[tuple[Any, Any]]) -> None:
        session = self._session
        if _is_capturing(tape):
            session.note_unwatched("steps in a CUDA graph are not watched")
            return
        pairs = [(x, gradient) for x, gradient in tape.gradients.items() if isinstance(x, wp.array)]
        suspects, self._had_bad_gradients = self._had_bad_gradients, set()
        if suspects and not are_finite([x for x, _ in pairs if memory_of(x) in suspects]):
            session.spoiled(None)
        if are_finite([*([] if loss is None else [loss]), *(gradient for _, gradient in pairs)]):
            session.sound()
            return
        if session.is_settled:
            session.failed(None)
            return
        bad = (x for x, gradient in pairs if not are_finite([gradient]) and are_finite([x]))
        self._had_bad_gradients = {*map(memory_of, bad)}
        cotangents = [
            (x, np.ones_like(x.numpy()) if seed is None else numbers_of(seed)) for x, seed in seeds
        ]
        copied = CopiedTape(tape, cotangents, variable_names(lambda x: type(x) is wp.array))
        session.failed(Failure(partial(session.diagnose, "warp", copied.record, here())))
