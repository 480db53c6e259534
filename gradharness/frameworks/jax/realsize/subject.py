"""Calling a JAX function with other numbers in its arguments and weights.

One program serves each set of shapes, since op by op JAX would compile one for every op.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import jaxpr_as_fun

from gradharness.backends.base import NotRun
from gradharness.errors import describe
from gradharness.frameworks.jax.realsize.compiling import quick_jit
from gradharness.frameworks.jax.realsize.modules import TREES, as_function, role_of
from gradharness.frameworks.jax.realsize.reading import Reading
from gradharness.frameworks.jax.realsize.widening import Widener, is_inexact, wider
from gradharness.frameworks.jax.recorder.kernels import to_array
from gradharness.frameworks.jax.recorder.trace import record_call
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.numbers import Arrays, is_floating
from gradharness.realsize.subject import (
    RESULT,
    Cotangents,
    Draw,
    Leaf,
    Request,
    Role,
    Step,
    Subject,
    choose_moving,
)
from gradharness.record.model import Record, leading_to
from gradharness.record.sites import through_caller

_OWNED = "self"
_NO_RULE = re.compile(
    r"Reverse-mode differentiation does not work|callbacks do not support|Differentiation rule"
    r"|cannot be differentiated|Linearization failed|Transpose rule|No VJP defined"
)
_NEEDS_NUMBERS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_SMALL = 1 << 18  # numbers, below which compiling costs more than running
_MOST_PROGRAMS = 4


class JaxSubject(Subject):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._function = as_function(request.function, request.args)
        self._programs: dict[object, _Programs] = {}
        self.left_out, self._was_x64 = list[str](), bool(jax.config.jax_enable_x64)
        found = [(*pair, True) for pair in TREES.arrays(self._function, _OWNED)]
        for name, argument in zip(request.names, request.args, strict=True):
            found += [(*pair, False) for pair in TREES.arrays(argument, name)]
        found = [each for each in found if _is_leaf(each[1], role_of(each[0], each[2]))]
        refuse_unless_it_fits({place.name: array.shape for place, array, _ in found})
        self.leaves, self._places = {}, dict[str, str]()
        for place, array, is_owned in found:
            name = (
                re.sub(rf"^{_OWNED}(\.variables)?\.?", "", place.name) if is_owned else place.name
            )
            name = place.name if name in request.names and is_owned else name
            role = role_of(place, is_owned)
            free_axes = array.ndim if role is Role.ARGUMENT and not place.is_rigid else 0
            self.leaves[name] = Leaf(name, np.asarray(array), role, role is Role.WEIGHT, free_axes)
            self._places[name] = place.name
        choose_moving(self.leaves.values(), request.wrt)
        given = [
            x for _, array, _ in found if isinstance(array, jax.Array) for x in array.devices()
        ]
        platform = {"cuda": "gpu"}.get(request.device or "", request.device)
        self._device = (jax.devices(platform) if platform or not given else given)[0]
        self.device = "cpu" if self._device.platform == "cpu" else "cuda"

    def _filled(self, arrays: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
        by_place = {self._places[name]: array for name, array in arrays.items()}
        pairs = zip(self._request.args, self._request.names, strict=True)
        args = tuple(TREES.filled(argument, name, by_place) for argument, name in pairs)
        return TREES.filled(self._function, _OWNED, by_place), args

    def results(self, *arrays: Any) -> dict[str, Any]:
        """Of one array for each leaf."""
        result = through_caller(*self._filled(dict(zip(self.leaves, arrays, strict=True))))
        result = jnp.asarray(result) if isinstance(result, float) else result
        found = TREES.arrays(result, RESULT)
        return {place.name: x for place, x in found if is_inexact(x.dtype) and x.size}

    @contextmanager
    def settings(self, is_wide: bool) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(jax.enable_x64(is_wide or self._was_x64))
            stack.enter_context(jax.default_device(self._device))
            stack.enter_context(jax.default_matmul_precision("highest"))
            stack.enter_context(jax.debug_nans(False))
            stack.enter_context(jax.debug_infs(False))
            yield

    def _for(self, draw: Draw) -> "_Programs":
        key = tuple((x.shape, x.dtype) for x in draw.arrays.values())
        programs = self._programs.pop(key, None) or _Programs(self, draw)
        self._programs = dict([*self._programs.items()][1 - _MOST_PROGRAMS :]) | {key: programs}
        if programs.closed and not self.left_out:
            consts = [x for x in programs.closed.consts if is_inexact(x.dtype) and x.size > 1]
            if consts:
                shapes = ", ".join(str(x.shape) for x in consts[:3]) + (
                    ", ..." if consts[3:] else ""
                )
                self.left_out.append(f"the arrays that it closes over are held fixed: {shapes}")
        return programs

    def accepts(self, draw: Draw) -> bool:
        with suppress(Exception):
            return bool(self._for(draw).closed or self.values(draw))
        return False

    def values(self, draw: Draw) -> Arrays:
        return self._for(draw).values(draw)

    def step(self, draw: Draw, twice: bool = False) -> Step:
        return self._for(draw).step(draw, twice)

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        return self._for(draw).tangents(draw, tangents)

    def replay(self, draw: Draw) -> "_Replay | None":
        with suppress(Exception):
            programs = self._for(draw)
            replay = programs.replay if programs.closed else programs.replay_of(self.record(draw))
            return None if replay.is_opaque else replay
        return None

    def record(self, draw: Draw) -> Record:
        record = Record.starting_from("jax", draw.arrays.values(), draw.arrays)
        for value in record.arguments:
            value.moves = self.leaves[value.name].moves
        with self.settings(_is_wide(draw.arrays)):
            record_call(lambda *arrays: [*self.results(*arrays).values()], record)
        record.arguments = [value for value in record.arguments if value.moves]
        return record

    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        return self._filled(draw.arrays)[1]


def _is_leaf(array: Any, role: Role) -> bool:
    """A key, a count or a module's own table of indices is part of the function."""
    if jnp.issubdtype(array.dtype, jax.dtypes.extended):
        return False
    if is_floating(array):
        return True
    is_key = array.dtype == np.uint32 and array.shape[-1:] == (2,)
    return role is Role.ARGUMENT and bool(array.ndim) and not is_key and array.dtype.kind in "biu"


def _is_wide(arrays: Arrays) -> bool:
    return any(x.dtype.name in ("float64", "complex128") for x in arrays.values())


class _Differentiated:
    """A function from the leaves to a list of results, with its vjp in torch's convention."""

    def __init__(
        self, function: Callable[..., list[Any]], moving: list[int], compile: Callable[..., Any]
    ) -> None:
        self._function, self._moving = function, moving
        self._compile = compile
        self.forward = compile(lambda arrays: function(*arrays))
        self.both = compile(self._both)
        self.has_run_both = False

    def _of_moving(self, arrays: list[Any], places: list[int], moved: list[Any]) -> list[Any]:
        given = dict(zip(places, moved, strict=True))
        return self._function(*(given.get(*each) for each in enumerate(arrays)))

    def _both(self, arrays: list[Any], seeds: list[Any]) -> tuple[list[Any], list[Any]]:
        function = partial(self._of_moving, arrays, self._moving)
        results, pull = jax.vjp(function, [arrays[k] for k in self._moving])
        (gradients,) = pull([jnp.conj(seed) for seed in seeds])
        return results, [jnp.conj(gradient) for gradient in gradients]

    def push(self, arrays: list[Any], tangents: dict[int, Any]) -> list[Any]:
        return list(self._push(arrays, tangents))

    @cached_property
    def _push(self) -> Any:
        def push(arrays: list[Any], tangents: dict[int, Any]) -> Any:
            function = partial(self._of_moving, arrays, [*tangents])
            return jax.jvp(function, ([arrays[k] for k in tangents],), ([*tangents.values()],))[1]

        return self._compile(push)

    def run(
        self, arrays: list[Any], shapes: list[Any], cotangents: Cotangents | None
    ) -> tuple[list[Any], list[Any]]:
        """Without cotangents, the program for both is used if it is there already."""
        if cotangents is None and not self.has_run_both:
            return self.forward(arrays), []
        blanks = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in shapes]
        seeds = [cotangents(k, blank) if cotangents else None for k, blank in enumerate(blanks)]
        found = self.both(
            arrays, [blank if x is None else x for x, blank in zip(seeds, blanks, strict=True)]
        )
        self.has_run_both = True
        return found


class _Programs:
    """For one set of shapes and dtypes."""

    def __init__(self, subject: JaxSubject, draw: Draw) -> None:
        self._subject, self._is_wide = subject, _is_wide(draw.arrays)
        self.names = list(subject.leaves)
        self.moving = [k for k, leaf in enumerate(subject.leaves.values()) if leaf.moves]
        self._results: list[str] = []
        is_small = sum(x.size for x in draw.arrays.values()) < _SMALL and subject.device == "cpu"
        self.compile = quick_jit if is_small else jax.jit
        # The example's own shapes are compiled as the user's would be.
        is_example = all(x.shape == subject.leaves[k].example.shape for k, x in draw.arrays.items())
        self.closed, self._has_no_vjp = None, False
        with self.settings():
            self._shapes = [
                jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))
                for x in draw.arrays.values()
            ]
            with suppress(*_NEEDS_NUMBERS):
                self.closed = jax.make_jaxpr(self._function)(*self._shapes)
        if self.closed:
            self._own = _Differentiated(
                jaxpr_as_fun(self.closed), self.moving, jax.jit if is_example else self.compile
            )
        else:
            self._own = _Differentiated(self._function, self.moving, lambda function: function)

    def settings(self, is_wide: bool = False) -> AbstractContextManager[None]:
        return self._subject.settings(is_wide or self._is_wide)

    def _function(self, *arrays: Any) -> list[Any]:
        results = self._subject.results(*arrays)
        self._results = list(results)
        return list(results.values())

    def named(self, results: list[Any]) -> Arrays:
        return dict(zip(self._results, map(to_array, results), strict=True))

    def _inputs(self, draw: Draw) -> list[Any]:
        return [jnp.asarray(x) if not self.closed else x for x in draw.arrays.values()]

    def read(self, closed: Any) -> Reading:
        return Reading(closed, self.names, [self.names[k] for k in self.moving])

    @cached_property
    def _reading(self) -> Reading | None:
        return self.read(self.closed) if self.closed else None

    def values(self, draw: Draw) -> Arrays:
        if self.closed and not self._own.has_run_both and not self._has_no_vjp:
            return self.step(draw, twice=False).values  # one program serves both
        with self.settings():
            shapes = self.closed.out_avals if self.closed else []
            own = (
                self._own.run(self._inputs(draw), shapes, None)[0]
                if self.closed
                else self._own.forward(self._inputs(draw))
            )
            return self.named(own)

    def step(self, draw: Draw, twice: bool) -> Step:
        with self.settings():
            arrays = self._inputs(draw)
            results = None if self.closed else self._own.forward(arrays)
            shapes = self.closed.out_avals if self.closed else results
            try:
                results, gradients = self._own.run(arrays, shapes, draw.cotangents)
                jax.block_until_ready(gradients)
            except Exception as error:
                self._has_no_vjp = True
                step = Step(
                    self.named(self._own.forward(arrays))
                )  # which raises if the fault is its
                step.error = NotRun(describe(error)) if _NO_RULE.search(str(error)) else error
                step.rules = self._reading.rules if self._reading else []
                return step
            step = self.as_step(results, gradients, self._reading)
            if twice and self._reading and self._reading.rules:  # only a callback can differ
                again = self.as_step(*self._own.run(arrays, shapes, draw.cotangents), self._reading)
                pairs = again.gradients.items()
                step.second = {k: x for k, x in pairs if not np.array_equal(x, step.gradients[k])}
            return step

    def as_step(self, results: list[Any], gradients: list[Any], reading: Reading | None) -> Step:
        step = Step(self.named(results), seeded=range(len(results)))
        step.gradients = {
            self.names[k]: to_array(x) for k, x in zip(self.moving, gradients, strict=False)
        }
        if reading:
            reached = frozenset().union(*reading.sources)
            step.gradients = {name: x for name, x in step.gradients.items() if name in reached}
            step.seeded = [place for place, sources in enumerate(reading.sources) if sources]
            step.rules = reading.rules
        return step

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        with self.settings():
            given = {self.names.index(name): x for name, x in tangents.items()}
            return self.named(self._own.push(self._inputs(draw), dict(sorted(given.items()))))

    @cached_property
    def replay(self) -> "_Replay":
        return _Replay(self, self.closed)

    def replay_of(self, record: Record) -> "_Replay":
        """For a function that branches on its numbers: the ops that it ran this time."""

        def ops(*arrays: Any) -> list[Any]:
            known = record.numbers | dict(zip(record.inputs, arrays, strict=False))
            for op in leading_to(record.ops, record.results):
                outputs = op.kernel.outputs(*(known[value] for value in op.inputs))  # type: ignore[attr-defined]
                known.update(zip(op.outputs, outputs, strict=True))
            return [known[value] for value in record.results]

        with self.settings():
            return _Replay(self, jax.make_jaxpr(ops)(*self._shapes))


class _Replay:
    may_leak = False

    def __init__(self, programs: _Programs, closed: Any) -> None:
        self._programs, self._closed, self._reading = programs, closed, programs.read(closed)
        self.flow, self.dtypes = self._reading.flow, self._reading.dtypes
        self.is_opaque = self._reading.has_kernel
        self.is_differentiable = not self._reading.has_sampler
        self._variants: dict[Widener, _Differentiated] = {}

    def _evaluate(self, widener: Widener, *arrays: Any) -> list[Any]:
        varies = [is_inexact(x.dtype) for x in arrays]
        results, _ = widener.evaluate(self._closed, arrays, varies)
        return [jnp.asarray(x, wider(x.dtype) if widener.wide else x.dtype) for x in results]

    def run(
        self, arrays: Arrays, cotangents: Cotangents | None, wide: bool = True, cuts: bool = True
    ) -> Step:
        programs, widener = self._programs, Widener(wide, cuts)
        if widener not in self._variants:
            function = partial(self._evaluate, widener)
            self._variants[widener] = _Differentiated(function, programs.moving, programs.compile)

        def dtype_of(aval: Any) -> Any:
            return wider(aval.dtype) if wide else aval.dtype

        pairs = zip(arrays.values(), self._closed.in_avals, strict=True)
        inputs = [x.astype(dtype_of(aval), copy=False) for x, aval in pairs]
        shapes = [jax.ShapeDtypeStruct(x.shape, dtype_of(x)) for x in self._closed.out_avals]
        with programs.settings(is_wide=True):
            results, gradients = self._variants[widener].run(inputs, shapes, cotangents)
            return programs.as_step(
                results, gradients if cotangents else [], self._reading if cuts else None
            )
