"""The record of a tape, made after its launches have run. Each launch is one op."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp
from warp._src import context
from warp._src.codegen import StructInstance

from gradharness.errors import UsageError
from gradharness.frameworks.warp.recorder.statements import guilty_statement
from gradharness.paths import shown_place
from gradharness.record.model import Array, Op, Record, Statement, Value, is_inexact
from gradharness.record.sites import Site


@dataclass(frozen=True)
class ArraySlot:
    """Stands for an array among a launch's arguments."""

    place: int
    dtype: Any
    requires_grad: bool


@dataclass(frozen=True)
class Fields:
    """Stands for a struct."""

    struct: Any
    members: dict[str, Any]


def numbers_of(array: Any) -> Array:
    return np.array(array.numpy())


def arrays_in(thing: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(thing, wp.array):
        yield name, thing
    elif isinstance(thing, StructInstance):
        for field in thing._cls.vars:
            yield from arrays_in(getattr(thing, field), f"{name}.{field}")


def memory_of(array: Any) -> tuple[Any, ...]:
    """Each indexing of an array makes a new view, so an object tells nothing."""
    return array.ptr, array.shape, array.strides


@contextmanager
def _quietly_and_untaped() -> Iterator[None]:
    with (
        patch.object(context.runtime, "tape", None),
        patch.object(wp.config, "log_level", wp.LOG_WARNING),
    ):
        yield


@dataclass(frozen=True)
class KernelLaunch:
    """A kernel may write to any of its arrays, so each is both an input and a result."""

    kernel: Any
    dim: Any
    args: Sequence[Any]
    slots: Sequence[ArraySlot]
    device: Any
    block_dim: int

    def _on_copies(self, inputs: Sequence[Array]) -> list[Any]:
        copies = [
            wp.array(numbers, slot.dtype, device=self.device, requires_grad=slot.requires_grad)
            for slot, numbers in zip(self.slots, inputs, strict=True)
        ]

        def filled(arg: Any) -> Any:
            if not isinstance(arg, Fields):
                return copies[arg.place] if isinstance(arg, ArraySlot) else arg
            instance = arg.struct()
            for name, member in arg.members.items():
                setattr(instance, name, filled(member))
            return instance

        args = [*map(filled, self.args)]
        wp.launch(self.kernel, self.dim, args, device=self.device, block_dim=self.block_dim)
        return copies

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with _quietly_and_untaped():
            return [*map(numbers_of, self._on_copies(inputs))]

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        with _quietly_and_untaped():
            with wp.Tape() as tape:
                copies = self._on_copies(inputs)
            for copy, cotangent in zip(copies, cotangents, strict=True):
                if copy.requires_grad and cotangent is not None:
                    copy.grad.assign(cotangent)
            tape.backward()
        return [numbers_of(copy.grad) if copy.requires_grad else None for copy in copies]

    def locate(self, fails: Callable[[Any], bool]) -> Statement | None:
        def fails_with(kernel: Any) -> bool:
            return fails(replace(self, kernel=kernel, device="cpu"))

        return guilty_statement(self.kernel, fails_with)


class CopiedTape:
    """With the numbers that its arrays hold now, which the next step will overwrite."""

    def __init__(
        self, tape: Any, seeds: Sequence[tuple[Any, Array]], names: Mapping[int, str]
    ) -> None:
        self._numbers: dict[Any, Array] = {}
        self._names: dict[Any, str] = {}
        self._moving: set[Any] = set()
        self._own_names = names
        self._entries = [*filter(None, map(self._entry, tape.launches))]
        self._seeds = {self._keep(array, "the loss"): seed for array, seed in seeds}

    def _keep(self, array: Any, parameter: str) -> Any:
        if (key := memory_of(array)) not in self._numbers:
            self._numbers[key], self._names[key] = numbers_of(array), parameter
        self._names[key] = self._own_names.get(id(array), self._names[key])
        self._moving.update([key] if array.requires_grad else [])
        return key

    def _entry(self, launch: Any) -> tuple[KernelLaunch | None, list[Any], Site] | None:
        """A copy has no launch, and the keys of its target and its source."""
        if callable(launch):
            held = inspect.getclosurevars(launch).nonlocals if inspect.isfunction(launch) else {}
            ends: list[Any] = [held.get("dest"), held.get("src")]
            is_copy = all(isinstance(x, wp.array) for x in ends) and ends[0].shape == ends[1].shape
            return (None, [self._keep(x, "") for x in ends], Site()) if is_copy else None
        kernel, dim, _, inputs, outputs, device, block_dim, metadata = launch[:8]
        slots: dict[Any, ArraySlot] = {}

        def standing_for(arg: Any, name: str) -> Any:
            if isinstance(arg, StructInstance):
                members = {x: standing_for(getattr(arg, x), f"{name}.{x}") for x in arg._cls.vars}
                return Fields(arg._cls, members)
            if not isinstance(arg, wp.array):
                return arg
            return slots.setdefault(
                self._keep(arg, name), ArraySlot(len(slots), arg.dtype, arg.requires_grad)
            )

        args = [*map(standing_for, [*inputs, *outputs], (x.label for x in kernel.adj.args))]
        site = Site(*(metadata["caller"][x] for x in ("file", "lineno")))
        return (
            KernelLaunch(kernel, dim, args, [*slots.values()], device, int(block_dim)),
            [*slots],
            site,
        )

    def record(self) -> Record:
        record, latest = Record("warp", is_exact=True), dict[Any, Value]()

        def value_of(key: Any, numbers: Array) -> Value:
            moves = key in self._moving and is_inexact(numbers)
            return latest.get(key) or record.add_input(numbers, moves=moves, name=self._names[key])

        for launch, keys, site in self._entries:
            if launch is None:
                latest[keys[0]] = latest[keys[1]] = value_of(keys[1], self._numbers[keys[1]])
                continue
            known = {key: record.numbers[latest[key]] for key in keys if key in latest}
            inputs = [*map(value_of, keys, self._before(launch, keys, known))]
            code, arrays = (
                launch.kernel.func.__code__,
                ", ".join(filter(None, map(self._names.get, keys))),
            )
            op = Op(code.co_name, site, launch, inputs, locate=launch.locate)
            op.note = f"in launch {len(record.ops)} of the tape, of {code.co_name} on {arrays}"
            op.note += f" at {shown_place(*site[:2])}"
            outputs = record.add(op, launch.run(record.arrays(inputs)), [x.moves for x in inputs])
            for key, value in zip(keys, outputs, strict=True):
                latest[key], value.name = value, self._names[key]
        record.arguments = [x for x in record.inputs if x.moves]
        record.results = [value_of(key, self._numbers[key]) for key in self._seeds]
        return record.seeded(dict(zip(record.results, self._seeds.values(), strict=True)))

    def _before(
        self, launch: KernelLaunch, keys: list[Any], known: dict[Any, Array]
    ) -> list[Array]:
        """An array that is new to the tape began with zeros, if this launch writes to it."""
        now = [(known if key in known else self._numbers)[key] for key in keys]
        if len(known) == len(keys):
            return now
        trial = [np.where(np.isfinite(x), x, np.ones_like(x)) if is_inexact(x) else x for x in now]
        return [
            x if key in known or before.tobytes() == after.tobytes() else np.zeros_like(x)
            for key, x, before, after in zip(keys, now, trial, launch.run(trial), strict=True)
        ]


def failing_step(
    function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
) -> Callable[[], Record] | None:
    """By the arrays that require a gradient. It leaves their `.grad` as it was."""
    with wp.Tape() as tape:
        loss = function(*args)
    if not isinstance(loss, wp.array) or not loss.requires_grad:
        raise UsageError("the loss function must return a wp.array with requires_grad=True")
    own_names = {
        id(x): text
        for arg, name in zip(args, names, strict=True)
        for text, x in arrays_in(arg, name)
    }
    record = CopiedTape(tape, [(loss, np.ones_like(loss.numpy()))], own_names).record()
    return None if record.is_finite() and np.isfinite(loss.numpy()).all() else lambda: record
