"""Warp's recorder, as the rest of gradharness sees it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import warp as wp

from gradharness.backends.base import Implementation
from gradharness.backends.users import UserFunction
from gradharness.errors import UsageError
from gradharness.frameworks.warp.lowering import tracer
from gradharness.frameworks.warp.lowering.launch import Launch
from gradharness.frameworks.warp.realsize.functions import as_launches
from gradharness.frameworks.warp.realsize.launches import ARRAYS
from gradharness.frameworks.warp.realsize.subject import WarpSubject
from gradharness.frameworks.warp.recorder import launches
from gradharness.frameworks.warp.recorder.simulation import simulate
from gradharness.inputs.example import Example, dtype_of
from gradharness.lowering.limits import Refusal
from gradharness.realsize.subject import Request, Subject
from gradharness.record.model import Record
from gradharness.recording import Binding, Recorder


class WarpRecorder(Recorder):
    name = "warp"

    def record(self, function: Callable[..., Any], record: Record) -> None:
        """A `@wp.func` runs inside a kernel, so its source is traced and its ops are simulated."""
        simulate(function, (), record)

    def replay_files(self, step: Record) -> dict[str, bytes]:
        from gradharness.frameworks.warp.watcher.replay_script import replay_files

        return replay_files(step)

    def failing_step(
        self, function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
    ) -> Callable[[], Record] | None:
        return launches.failing_step(function, args, names)

    def example_for(self, function: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """A `@wp.func` is differentiated by every number up to its last vector or matrix."""
        last = max((k for k, x in enumerate(args) if dtype_of(x)), default=0)
        is_varied = [isinstance(function, wp.Function) and k < last for k in range(len(args))]
        pairs = zip(args, is_varied, strict=True)
        return tuple(np.array(x) if own and isinstance(x, float) else x for x, own in pairs)

    def subject(self, request: Request) -> Subject | None:
        if request.compiled:
            return None
        is_launched = isinstance(request.function, wp.Function)
        if not is_launched and not ARRAYS.arrays(request.args, ""):
            return None
        return WarpSubject(as_launches(request) if is_launched else request)

    def is_all_exact(self, function: Any) -> bool:
        return isinstance(function, wp.Function)

    def bind(self, user: Implementation, example: Example) -> Binding:
        """A kernel passes on the defaults of the parameters after the arrays."""
        own, names, held = user.function, list(example.args.spaces), example.held
        assert isinstance(own, UserFunction)
        if ARRAYS.arrays(example.like, ""):
            raise Refusal("launches on arrays have no exact truth")
        if not example.leads_with_arrays or not all(isinstance(x, int | float) for x in held):
            raise UsageError("on Warp, like holds floating arrays, then perhaps Python numbers")
        parameters = own.parameters
        if parameters is None:
            kind, count = inspect.Parameter.POSITIONAL_ONLY, len(names) + len(held)
            parameters = [inspect.Parameter(f"x{k}", kind) for k in range(count)]
        given = dict(enumerate(held, len(names)))
        filled = [
            p.replace(default=given[k]) if k in given else p for k, p in enumerate(parameters)
        ]
        bound = replace(user, function=replace(own, parameters=filled))

        def record_at(arrays: Sequence[Any]) -> Record:
            simulate(own.function, held, record := Record.starting_from(self.name, arrays, names))
            return record

        trace = partial(tracer.checked_against, Launch(bound, names), own.function, held)
        return Binding(bound, trace, record_at)
