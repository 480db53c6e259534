"""Calling a function that launches kernels, with other numbers in its arrays."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import numpy as np
import warp as wp

from gradharness.frameworks.warp.realsize.launches import ARRAYS, Launches, make_struct
from gradharness.inputs.trees import Trees
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.numbers import Arrays, is_floating
from gradharness.realsize.subject import (
    RESULT,
    CustomRule,
    Draw,
    Leaf,
    Request,
    Role,
    Step,
    Subject,
    choose_moving,
    integers_in,
)
from gradharness.record.sites import definition_of, through_caller


class WarpSubject(Subject):
    can_shrink = False  # a loop in a kernel may run to a constant
    can_cast = False

    def __init__(self, request: Request) -> None:
        self._request, self.leaves, self.left_out = request, {}, list[str]()
        self._arrays: dict[str, Any] = {}  # by leaf, the user's own
        for name, argument in zip(request.names, request.args, strict=True):
            self._arrays |= {place.name: x for place, x in ARRAYS.arrays(argument, name)}
        refuse_unless_it_fits(
            {k: (*x.shape, *getattr(x.dtype, "_shape_", ())) for k, x in self._arrays.items()}
        )
        for name, array in self._arrays.items():
            if array.size and (numbers := np.array(array.numpy())).dtype.kind in "biuf":
                self.leaves[name] = Leaf(
                    name, numbers, Role.ARGUMENT, array.requires_grad, array.ndim
                )
        self.stated_sizes = integers_in([request.args, request.function])
        devices = [x.device for x in self._arrays.values()]
        self._device = wp.get_device(request.device or next(iter(devices), None))
        self.device = "cuda" if self._device.is_cuda else "cpu"
        choose_moving(self.leaves.values(), ())
        self._find_owned()
        choose_moving(self.leaves.values(), request.wrt)

    def _find_owned(self) -> None:
        """The arrays that two calls both launch on were there before. A written one is a buffer."""
        example = Draw.of_example(self.leaves)
        first, second, before = Launches(), Launches(), {}
        first.on_meeting = lambda array: before.update({id(array): np.array(array.numpy())})
        with suppress(Exception):
            for launches in (first, second):
                with self._calling(example, launches):
                    pass
        names = {id(x): name for name, x in _variables_of(self._request.function).items()}
        for key in [key for key in first.met if key in second.met]:
            (array, parameter), numbers = first.met[key], before[key]
            if not array.size or numbers.dtype.kind not in "biuf":
                continue
            is_weight = array.requires_grad and numbers.tobytes() == array.numpy().tobytes()
            name = names.get(key, parameter)
            while name in self._arrays:
                name += "_"
            array.assign(numbers)
            self._arrays[name] = array
            self.leaves[name] = Leaf(
                name, numbers, Role.WEIGHT if is_weight else Role.STATE, is_weight
            )

    @contextmanager
    def _calling(
        self, draw: Draw, launches: Launches
    ) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
        """Gives the tape, the arrays by leaf, and the results."""
        with ExitStack() as stack:
            stack.enter_context(
                patch.object(wp.config, "log_level", max(wp.config.log_level, wp.LOG_WARNING))
            )
            stack.enter_context(wp.ScopedDevice(self._device))
            arrays = {name: self._array(stack, name, x) for name, x in draw.arrays.items()}
            names = {array.ptr: name for name, array in arrays.items()}
            with launches.following(names), wp.Tape() as tape:
                result = through_caller(
                    self._request.function, self._request.filled(ARRAYS, arrays)
                )
            found = {place.name: x for place, x in ARRAYS.arrays(result, RESULT)}
            yield (
                tape,
                arrays,
                {k: x for k, x in found.items() if x.size and is_floating(x.numpy())},
            )

    def _array(self, undo: ExitStack, name: str, numbers: Any) -> Any:
        own, leaf = self._arrays[name], self.leaves[name]
        if leaf.role is Role.ARGUMENT:
            has_gradient = leaf.moves or own.requires_grad
            kind = (
                own.dtype
                if numbers.dtype == leaf.example.dtype
                else wp.dtype_from_numpy(numbers.dtype)
            )
            return wp.array(numbers, kind, device=self._device, requires_grad=has_gradient)
        undo.callback(own.assign, np.array(own.numpy()))
        own.assign(numbers)
        if own.grad is not None:
            undo.callback(own.grad.assign, np.array(own.grad.numpy()))
            own.grad.zero_()
        return own

    def _launches(self, draw: Draw, looks_for_writes: bool = False) -> Launches:
        pairs = [
            zip(self.leaves[k].example.shape, x.shape, strict=True) for k, x in draw.arrays.items()
        ]
        sizes = [pair for own in pairs for pair in own]
        stale = {old for old, new in sizes if old != new} - {
            new for old, new in sizes if old != new
        }
        return Launches(stale, looks_for_writes)

    def values(self, draw: Draw) -> Arrays:
        with self._calling(draw, self._launches(draw)) as (_, _, results):
            return {name: np.array(x.numpy()) for name, x in results.items()}

    def step(self, draw: Draw, twice: bool = False) -> Step:
        launches = self._launches(draw, looks_for_writes=twice)
        with self._calling(draw, launches) as (tape, arrays, results):
            step = Step({name: np.array(x.numpy()) for name, x in results.items()})
            step.seeded = [k for k, x in enumerate(results.values()) if x.requires_grad]
            step.suspicion, step.rules = (
                launches.overwrite or launches.gap,
                _rules_in(launches.kernels),
            )
            for place, (name, result) in enumerate(results.items()):
                seed = draw.cotangents(place, step.values[name]) if place in step.seeded else None
                if seed is not None:
                    result.grad.assign(result.grad.numpy() + seed)
            try:
                tape.backward()
            except Exception as error:
                step.error = error
                return step
            step.gradients = {x.name: np.array(arrays[x.name].grad.numpy()) for x in self.moving}
        return step

    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        """As what makes them again when it is unpickled."""
        stored = {
            name: _Stored(
                _array_of, x, *_type_of(self._arrays[name].dtype), self.leaves[name].moves
            )
            for name, x in draw.arrays.items()
        }

        def storing(thing: Any) -> Any:
            if (opened := ARRAYS.open(thing)) and hasattr(type(thing), "_constructors"):
                names, kind = [key[1:] for key in opened.children], thing._cls.cls
                return opened._replace(
                    rebuild=lambda parts: _Stored(
                        _struct_of,
                        kind.__module__,
                        kind.__qualname__,
                        dict(zip(names, parts, strict=True)),
                    )
                )
            return opened

        return self._request.filled(Trees(ARRAYS.is_array, storing), stored)


class _Stored:
    def __init__(self, make: Callable[..., Any], *args: Any) -> None:
        self._reduced = make, args

    def __reduce__(self) -> Any:
        return self._reduced


def _type_of(dtype: Any) -> tuple[str, tuple[int, ...], bool]:
    scalar = getattr(dtype, "_wp_scalar_type_", dtype).__name__
    return scalar, tuple(getattr(dtype, "_shape_", ())), wp.types.type_is_quaternion(dtype)


def _array_of(
    numbers: Any, scalar: str, shape: tuple[int, ...], is_quaternion: bool, moves: bool
) -> Any:
    kind = getattr(wp, scalar)
    if is_quaternion:
        kind = wp.types.quaternion(kind)
    elif shape:
        kind = wp.types.matrix(shape, kind) if shape[1:] else wp.types.vector(shape[0], kind)
    return wp.array(numbers, kind, requires_grad=moves)


def _struct_of(module: str, name: str, fields: dict[str, Any]) -> Any:
    return make_struct(pkgutil.resolve_name(f"{module}:{name}"), fields)


def _variables_of(function: Any) -> dict[str, Any]:
    if not inspect.isfunction(function):
        return dict(getattr(getattr(function, "__self__", function), "__dict__", {}))
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}


def _rules_in(kernels: Any) -> list[CustomRule]:
    """The `func_grad` of each function that these kernels call."""
    rules, seen = [], set()
    pending = [kernel.adj for kernel in kernels]
    while pending:
        for function in pending.pop().get_references()[2]:
            if function not in seen and getattr(function, "adj", None):
                seen.add(function)
                pending.append(function.adj)
                if gradient := function.custom_grad_func:
                    rules.append(
                        CustomRule(function.func.__name__, "grad", definition_of(gradient.func))
                    )
    return rules
