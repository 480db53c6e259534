"""Keeping a GPU usable.

Where a kernel on the CPU raises, its twin on a GPU may trip a device-side assert, after which every
call of the process fails. So each batch is tried on the CPU first.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from gradharness.backends import running, tuples, users
from gradharness.backends.base import Backend, Call, NotRun
from gradharness.backends.running import Array
from gradharness.errors import UsageError, describe
from gradharness.floats import widen

_FATAL = re.compile(r"device-side assert|illegal (memory access|instruction)|launch failure", re.I)
_POINTS_TRIED = 16


class DeviceLost(UsageError):
    """The GPU's context is dead. Only another process can go on."""


class _Guard:
    """What is known of one backend's GPU."""

    def __init__(self) -> None:
        self.last_sound: Call | None = None
        # The function is held, so that no other can come to have its id.
        self.runs_on_cpu: dict[object, tuple[bool, object]] = {}


_guards: WeakKeyDictionary[Backend, _Guard] = WeakKeyDictionary()


def evaluate(backend: Backend, call: Call) -> dict[str, Array]:
    """As `tuples.evaluate`. An input that the CPU rejects never reaches the GPU."""
    if call.device == "cpu":
        return tuples.evaluate(backend, call)
    if backend.asserts_on_gpu and not is_unguarded(backend, call):
        _rehearse(backend, call)
    guard = _guards.setdefault(backend, _Guard())
    try:
        ways = tuples.evaluate(backend, call)
    except NotRun:
        raise
    except Exception as error:
        last = guard.last_sound
        if _FATAL.search(str(error)) or (last and not _works(backend, last)):
            raise DeviceLost(f"it left the GPU unusable: {describe(error)}") from error
        raise
    guard.last_sound = _at(call, 0)
    return ways


def is_unguarded(backend: Backend, call: Call) -> bool:
    """Whether an assert may lurk that no trial can show, since the function needs the GPU."""
    if call.device == "cpu" or not backend.asserts_on_gpu:
        return False
    known, key = _guards.setdefault(backend, _Guard()).runs_on_cpu, running.identity_of(call)
    if key not in known:
        works = any(_works(backend, each) for each in _single_points(_on_cpu(call)))
        known[key] = works, call.implementation
    return not known[key][0]


def _rehearse(backend: Backend, call: Call) -> None:
    try:
        tuples.evaluate(backend, _on_cpu(call))
    except NotRun:
        tuples.evaluate(backend, _in_float64(_on_cpu(call)))  # the CPU lacks the dtype


def _works(backend: Backend, call: Call) -> bool:
    try:
        (_rehearse if call.device == "cpu" else tuples.evaluate)(backend, call)
    except Exception:
        return False
    return True


def _on_cpu(call: Call) -> Call:
    return replace(call, device="cpu", mode="value", compiled=False, ways=None)


def _in_float64(call: Call) -> Call:
    return replace(call, dtype="float64", args={name: widen(x) for name, x in call.args.items()})


def _at(call: Call, index: int) -> Call:
    return replace(call, args={name: x[index : index + 1].copy() for name, x in call.args.items()})


def _single_points(call: Call) -> Iterator[Call]:
    count = running.count_points(call)
    yield from (_at(call, index) for index in range(0, count, count // _POINTS_TRIED + 1))
    for arrays in users.ordinary_points(call, call.dtype):
        yield _at(replace(call, args=dict(zip(call.args, arrays, strict=True))), 0)
