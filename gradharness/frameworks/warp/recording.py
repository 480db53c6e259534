"""Warp's recorder, as the rest of gradharness sees it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gradharness.backends.base import Implementation
from gradharness.backends.users import UserFunction
from gradharness.errors import UsageError
from gradharness.frameworks.warp.lowering import tracer
from gradharness.frameworks.warp.lowering.launch import Launch
from gradharness.frameworks.warp.recorder import launches
from gradharness.frameworks.warp.recorder.simulation import simulate
from gradharness.inputs.example import Example
from gradharness.record.model import Record
from gradharness.recording import Binding, Recorder


class WarpRecorder(Recorder):
    name = "warp"

    def record(self, function: Callable[..., Any], record: Record) -> None:
        """A `@wp.func` runs inside a kernel, so its source is traced and its ops are simulated."""
        simulate(function, (), record)

    def failing_step(
        self, function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
    ) -> Callable[[], Record] | None:
        return launches.failing_step(function, args, names)

    def bind(self, user: Implementation, example: Example) -> Binding:
        """A kernel passes on the defaults of the parameters after the arrays."""
        own, names, held = user.function, list(example.args.spaces), example.held
        assert isinstance(own, UserFunction)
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
