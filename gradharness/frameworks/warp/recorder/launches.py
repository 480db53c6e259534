"""Diagnosing a function that launches kernels. Each launch is one op."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp

from gradharness.errors import UsageError
from gradharness.paths import shown_place
from gradharness.record.model import Array, Op, Record, Value, is_inexact
from gradharness.record.sites import here


def _numbers(array: Any) -> Array:
    return np.array(array.numpy())


class _KernelLaunch:
    """A kernel may write to any of its arrays, so each is both an input and a result."""

    def __init__(self, launch: Callable[..., Any], given: dict[str, Any]) -> None:
        self._launch, self._given = launch, given
        args = [*given.get("inputs", ()), *given.get("outputs", ())]
        self.arrays = list({id(x): x for x in args if isinstance(x, wp.array)}.values())

    def _on_copies(self, inputs: Sequence[Array]) -> list[Any]:
        copies = {
            id(x): wp.array(numbers, x.dtype, device=x.device, requires_grad=x.requires_grad)
            for x, numbers in zip(self.arrays, inputs, strict=True)
        }
        lists = {
            key: [copies.get(id(x), x) for x in self._given.get(key, ())]
            for key in ("inputs", "outputs")
        }
        self._launch(**self._given | lists)
        return list(copies.values())

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*map(_numbers, self._on_copies(inputs))]

    def pull(
        self, inputs: Sequence[Array], cotangents: Sequence[Array | None]
    ) -> list[Array | None]:
        with wp.Tape() as tape:
            copies = self._on_copies(inputs)
        for copy, cotangent in zip(copies, cotangents, strict=True):
            if copy.requires_grad and cotangent is not None:
                copy.grad.assign(cotangent)
        tape.backward()
        return [_numbers(copy.grad) if copy.requires_grad else None for copy in copies]


class _Launches:
    def __init__(self, names: dict[int, str]) -> None:
        self.record, self._launch, self._names = Record("warp"), wp.launch, names
        self._latest: dict[int, tuple[Value, Any]] = {}

    def value_of(self, array: Any) -> Value:
        """An array that was filled since its last launch is a new input."""
        numbers, known = _numbers(array), self._latest.get(id(array))
        if not known or numbers.tobytes() != self.record.numbers[known[0]].tobytes():
            moves, name = array.requires_grad and is_inexact(numbers), self._names.get(id(array))
            value = self.record.add_input(numbers, moves=moves, name=name or "")
            self._latest[id(array)] = value, array
        return self._latest[id(array)][0]

    def launch(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(self._launch).bind(*args, **kwargs).arguments)
        launch, code = _KernelLaunch(self._launch, given), given["kernel"].func.__code__
        inputs = [*map(self.value_of, launch.arrays)]
        result = self._launch(*args, **kwargs)
        op = Op(code.co_name, here(), launch, inputs)
        where = shown_place(code.co_filename, code.co_firstlineno)
        op.note = f"in launch {len(self.record.ops)} of the tape; the kernel is at {where}"
        outputs = self.record.add(op, [*map(_numbers, launch.arrays)], [x.moves for x in inputs])
        self._latest |= {id(x): (value, x) for x, value in zip(launch.arrays, outputs, strict=True)}
        return result


def failing_step(
    function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
) -> Callable[[], Record] | None:
    """By the arrays that require a gradient. It leaves their `.grad` as it was."""
    recorder = _Launches({id(x): name for x, name in zip(args, names, strict=True)})
    with patch.object(wp, "launch", recorder.launch), wp.Tape() as tape:
        loss = function(*args)
    if not isinstance(loss, wp.array) or not loss.requires_grad:
        raise UsageError("the loss function must return a wp.array with requires_grad=True")
    record, value = recorder.record, recorder.value_of(loss)
    record.results, record.arguments = [value], [x for x in record.inputs if x.moves]
    moving = [x for _, x in recorder._latest.values() if x.requires_grad]
    before = [_numbers(x.grad) for x in moving]
    for array in moving:
        array.grad.zero_()
    loss.grad.fill_(1)
    tape.backward()
    own = [x for x in args if isinstance(x, wp.array) and x.requires_grad] or moving
    is_finite = all(np.isfinite(_numbers(x)).all() for x in (loss, *(x.grad for x in own)))
    for array, gradient in zip(moving, before, strict=True):
        array.grad.assign(gradient)
    return None if is_finite else record.seeded
