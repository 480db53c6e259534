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
from gradharness.errors import UsageError, choose, describe, unknown, within
from gradharness.exact.spaces.surfaces import SURFACES
from gradharness.inputs.example import (
    ANY_ARRAYS,
    Example,
    Held,
    argument_names,
    arguments_in,
    dtype_of,
    dtypes_in,
)
from gradharness.inputs.trees import Place
from gradharness.lowering.limits import USUAL_WORK, Refusal
from gradharness.options import Options
from gradharness.realsize import survey
from gradharness.realsize.numbers import format_of
from gradharness.realsize.subject import Request, Role, Subject, is_within
from gradharness.realsize.survey import Survey
from gradharness.recording import recorder_of
from gradharness.run.like import ExactPart, LikeRunner
from gradharness.run.runner import Job, Like, Runner
from gradharness.run.selection import for_tracing
from gradharness.run.target import find_target, in_baseline, load
from gradharness.run.traced import TracedRunner, bind

_Loaded = tuple[Backend, Implementation]


def runner_by_example(job: Job, like: Like, chosen: str | None) -> Runner:
    args = arguments_in(_example_of(like))
    backend, user = _load(job.function, chosen, args)
    user = replace(user, op=job.name or re.sub(r"\.(apply|forward)$", "", user.name))
    user, owner = in_baseline(job, backend, user)
    spec = (
        None if like.reference is None else _load(like.reference, None, [ModuleType(backend.name)])
    )
    names = tuple(argument_names(getattr(user.function, "parameters", None) or (), len(args)))
    options, recorder = job.options, recorder_of(backend.name)
    args = recorder.example_for(_function_of(user), args) if recorder else args
    is_typed = any(_is_typed(x) for _, x in ANY_ARRAYS.arrays(args, ""))
    device = next(iter(options.devices), None) if len(options.devices) == 1 else None
    request = Request(_function_of(user), args, names, options.wrt, options.compiled, device)

    def exact(own: Options, held: Callable[[str], bool], work: float) -> TracedRunner:
        pairs = zip(args, names, strict=True)
        given = [
            ANY_ARRAYS.mapped(x, Place(name), lambda p, y: Held(y) if held(p.name) else y)
            for x, name in pairs
        ]
        example = Example(given, getattr(user.function, "parameters", None), like.spaces)
        theirs = spec and (spec[1].name, bind(spec[0].name, spec[1], example))
        binding = bind(backend.name, user, example)
        return TracedRunner(
            replace(job, options=own), backend, user, owner, example, binding, theirs, work
        )

    def is_held(name: str) -> bool:
        return bool(options.wrt) and not any(is_within(name, x) for x in options.wrt)

    def exact_alone() -> TracedRunner:
        return exact(for_tracing(options, dtypes_in(args)), is_held, np.inf)

    if options.truth == "exact":
        return exact_alone()
    if recorder and recorder.is_all_exact(request.function):
        with suppress(Refusal):
            (runner := exact_alone()).plan()
            return runner
    subject = _subject(backend, request, is_typed)
    reference = (
        subject
        and spec
        and _subject(
            spec[0],
            replace(request, function=_function_of(spec[1]), wrt=(), compiled=False),
            is_typed,
        )
    )
    if not subject or (spec and not reference):
        return exact_alone()
    _refuse_unfit(subject, like)
    dtypes = {format_of(leaf.example).name for leaf in subject.moving}
    own = for_tracing(options, dtypes)
    own = replace(own, modes=options.modes or survey.MODES)
    # Only the exact truth can judge these, so it then gets all the work that it can take.
    needs_exact = options.sizes == "all" or not set(own.modes) <= set(survey.MODES)

    def make_exact() -> TracedRunner:
        if options.compiled and subject.is_compiled:
            raise Refusal("compiled code is judged on whole arrays")
        leaves = subject.leaves
        return exact(
            own,
            lambda name: name in leaves and not leaves[name].moves,
            np.inf if needs_exact else USUAL_WORK,
        )

    surveyed = Survey(subject, reference or None, own, like.spaces)
    part = ExactPart(make_exact, has_forward="forward" in options.modes)
    return LikeRunner(replace(job, options=own), backend, user, owner, request, surveyed, part)


def _example_of(like: Like) -> Any:
    """It may be `FILE.py:EXAMPLE`, and a function that makes it."""
    example = find_target(like.args)[0] if isinstance(like.args, str) else like.args
    if not inspect.isfunction(example):
        return example
    try:
        return example()
    except Exception as error:
        raise UsageError(f"like: {example.__name__}() raises {describe(error)}") from None


def _load(function: Any, backend: str | None, hints: Any) -> _Loaded:
    found = function if callable(function) else find_target(function)[0]
    arrays = [x for _, x in ANY_ARRAYS.arrays(list(hints), "")]
    return load(function, "", backend or registry.guess(found, [*hints, *arrays]))


def _function_of(user: Implementation) -> Any:
    return getattr(user.function, "function", user.function)


def _is_typed(array: Any) -> bool:
    """Numbers that were typed, or that numpy made, are float64 for want of a choice."""
    return isinstance(array, np.ndarray | np.generic) and dtype_of(array) == "float64"


def _subject(backend: Backend, request: Request, is_typed: bool) -> Subject | None:
    if not (recorder := recorder_of(backend.name)):
        return None

    def in_dtype(dtype: type) -> Subject | None:
        def native(_: Place, array: Any) -> Any:
            return recorder.native(np.asarray(array, dtype) if _is_typed(array) else array)

        args = tuple(ANY_ARRAYS.mapped(x, Place(""), native) for x in request.args)
        return recorder.subject(replace(request, args=args))

    with np.errstate(over="ignore"):
        subject = in_dtype(np.float32)
    is_unfit = is_typed and subject and not subject.takes_its_example()
    return in_dtype(np.float64) if is_unfit else subject


def _refuse_unfit(subject: Subject, like: Like) -> None:
    if not subject.moving:
        raise UsageError("like holds no floating array, so there is nothing to differentiate")
    for leaf in subject.moving:
        numbers = leaf.example
        if not numbers.size or not (np.isfinite(numbers) | (numbers == -np.inf)).all():
            where = "like" if leaf.role is Role.ARGUMENT else "the weight"
            raise UsageError(
                f"{where}: {leaf.name} must hold ordinary numbers or -inf, and not be empty"
            )
    for name, kind in like.spaces.items():
        if name not in subject.leaves and not any(
            re.sub(r"\W+", "_", x).strip("_") == name for x in subject.leaves
        ):
            raise unknown("argument", name, subject.leaves)
        with within(f"{name} = {kind}"):
            choose("space", kind, SURFACES)
