"""From a function and its example to a runner."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from gradharness.backends import registry
from gradharness.backends.base import Backend, Implementation
from gradharness.errors import UsageError, describe, unknown
from gradharness.inputs.example import (
    ANY_ARRAYS,
    Example,
    Held,
    argument_names,
    arguments_in,
    dtype_of,
    dtypes_in,
    surface_for,
)
from gradharness.inputs.trees import Place
from gradharness.lowering.limits import USUAL_WORK, Refusal
from gradharness.options import Options
from gradharness.realsize import survey
from gradharness.realsize.numbers import format_of, wide
from gradharness.realsize.subject import Request, Role, Subject, as_identifier, is_within
from gradharness.recording import recorder_of
from gradharness.run.like import ExactPart, LikeRunner
from gradharness.run.runner import Job, Like, Runner
from gradharness.run.selection import for_tracing
from gradharness.run.target import find_target, in_baseline, load
from gradharness.run.traced import TracedRunner, bind


class ExampleCheck:
    def __init__(self, job: Job, like: Like, backend: str | None) -> None:
        self._job, self._like, options = job, like, job.options
        args = arguments_in(_example_of(like))
        self._backend, user = _load(job.function, backend, args)
        user = replace(user, op=job.name or re.sub(r"\.(apply|forward)$", "", user.name))
        self._user, self._owner = in_baseline(job, self._backend, user)
        self._spec = None
        if like.reference is not None:
            self._spec = _load(like.reference, None, [ModuleType(self._backend.name)])
        self._recorder, function = recorder_of(self._backend.name), _function_of(user)
        self._parameters = getattr(user.function, "parameters", None)
        self._request = Request(
            function,
            self._recorder.example_for(function, args) if self._recorder else args,
            tuple(argument_names(self._parameters or (), len(args))),
            options.wrt,
            options.compiled,
            options.devices[0] if len(options.devices) == 1 else None,
        )

    def runner(self) -> Runner:
        request, recorder = self._request, self._recorder
        if self._job.options.truth == "exact":
            return self._exact_alone()
        if recorder and recorder.is_all_exact(request.function):
            with suppress(Refusal):
                (runner := self._exact_alone()).plan()
                return runner
        if not (subject := _subject(self._backend, request)):
            return self._exact_alone()
        reference = None
        if self._spec:
            theirs = replace(request, function=_function_of(self._spec[1]), wrt=(), compiled=False)
            if not (reference := _subject(self._spec[0], theirs)):
                return self._exact_alone()
        return self._with_whole_arrays(subject, reference)

    def _with_whole_arrays(self, subject: Subject, reference: Subject | None) -> Runner:
        _refuse_unfit(subject)
        asked = self._job.options
        options = for_tracing(asked, {format_of(leaf.example).name for leaf in subject.moving})
        options = replace(options, modes=asked.modes or survey.MODES)
        # Only the exact truth can judge these, so it then gets all the work that it can take.
        needs_exact = asked.sizes == "all" or not set(options.modes) <= set(survey.MODES)
        held = {leaf.name for leaf in subject.leaves.values() if not leaf.moves}

        def exact() -> TracedRunner:
            if options.compiled and subject.is_compiled:
                raise Refusal("compiled code is judged on whole arrays")
            return self._exact(options, held.__contains__, np.inf if needs_exact else USUAL_WORK)

        return LikeRunner(
            replace(self._job, options=options),
            self._backend,
            self._user,
            self._owner,
            self._request,
            survey.ArraySurvey(subject, reference, options, self._spaces(subject)),
            ExactPart(exact, has_forward="forward" in asked.modes),
        )

    def _exact_alone(self) -> TracedRunner:
        options = for_tracing(self._job.options, dtypes_in(self._request.args))

        def is_held(name: str) -> bool:
            return bool(options.wrt) and not any(is_within(name, x) for x in options.wrt)

        return self._exact(options, is_held, np.inf)

    def _exact(self, options: Options, is_held: Callable[[str], bool], work: float) -> TracedRunner:
        def marked(place: Place, array: Any) -> Any:
            return Held(array) if dtype_of(array) and is_held(place.name) else array

        pairs = zip(self._request.args, self._request.names, strict=True)
        args = [ANY_ARRAYS.mapped(argument, Place(name), marked) for argument, name in pairs]
        example, spec = Example(args, self._parameters, self._like.spaces), self._spec
        theirs = (spec[1].name, bind(spec[0].name, spec[1], example)) if spec else None
        own, job = (
            bind(self._backend.name, self._user, example),
            replace(self._job, options=options),
        )
        return TracedRunner(job, self._backend, self._user, self._owner, example, own, theirs, work)

    def _spaces(self, subject: Subject) -> dict[str, str]:
        """By leaf."""
        leaves = {as_identifier(name): x for name, x in subject.leaves.items()}
        leaves |= subject.leaves
        for name, kind in self._like.spaces.items():
            if name not in leaves:
                raise unknown("argument", name, leaves)
            example = leaves[name].example
            surface_for(name, kind, wide(example[(0,) * (example.ndim - 2)]))
        return {leaves[name].name: kind for name, kind in self._like.spaces.items()}


def _example_of(like: Like) -> Any:
    """It may be `FILE.py:EXAMPLE`, and a function that makes it."""
    example = find_target(like.args)[0] if isinstance(like.args, str) else like.args
    if not inspect.isfunction(example):
        return example
    try:
        return example()
    except Exception as error:
        raise UsageError(f"like: {example.__name__}() raises {describe(error)}") from None


def _load(function: Any, backend: str | None, hints: Any) -> tuple[Backend, Implementation]:
    found = function if callable(function) else find_target(function)[0]
    arrays = [array for _, array in ANY_ARRAYS.arrays(list(hints), "")]
    if not backend and callable(found):
        backend = registry.guess(found, [*hints, *arrays])
    return load(function, "", backend)


def _function_of(user: Implementation) -> Any:
    return getattr(user.function, "function", user.function)


def _is_typed(array: Any) -> bool:
    """Numbers that were typed, or that numpy made, are float64 for want of a choice."""
    return isinstance(array, np.ndarray | np.generic) and dtype_of(array) == "float64"


def _subject(backend: Backend, request: Request) -> Subject | None:
    if not (recorder := recorder_of(backend.name)):
        return None

    def in_dtype(dtype: type) -> Subject | None:
        def native(_: Place, array: Any) -> Any:
            return recorder.native(np.asarray(array, dtype) if _is_typed(array) else array)

        with np.errstate(over="ignore"):
            args = ANY_ARRAYS.mapped(request.args, Place(""), native)
        return recorder.subject(replace(request, args=args))

    subject = in_dtype(np.float32)
    has_choice = any(_is_typed(array) for _, array in ANY_ARRAYS.arrays(request.args, ""))
    if subject and has_choice and not subject.takes_its_example():
        return in_dtype(np.float64)
    return subject


def _refuse_unfit(subject: Subject) -> None:
    if not subject.moving:
        raise UsageError("like holds no floating array, so there is nothing to differentiate")
    for leaf in subject.moving:
        numbers, what = leaf.example, "like:" if leaf.role is Role.ARGUMENT else "the weight"
        if not numbers.size or not (np.isfinite(numbers) | (numbers == -np.inf)).all():
            raise UsageError(
                f"{what} {leaf.name} must hold ordinary numbers or -inf, and not be empty"
            )
