"""The runner that a job needs: of a backend's tables, of a function and its spec, or of a trace."""

import re
from dataclasses import replace
from types import ModuleType
from typing import Any

from gradharness.backends import registry
from gradharness.backends.base import Backend, Implementation
from gradharness.results.baseline.model import Row
from gradharness.results.baseline.owners import row_for
from gradharness.run.runner import Job, Like, Runner
from gradharness.run.target import adopt_function, find_target, identity_of_target, load_target


def runner_for(job: Job, backend: str | None) -> Runner:
    if job.function is None:
        return Runner(job, registry.load(str(backend)), None)
    chosen = next(iter(job.options.backends), None)
    if job.like:
        return _traced_runner(job, job.like, chosen)
    (op,) = job.options.ops
    loaded, user = _load(job.function, op, chosen)
    return Runner(job, loaded, *_in_baseline(job, loaded, user))


def _load(function: Any, op: str, backend: str | None) -> tuple[Backend, Implementation]:
    return (adopt_function if callable(function) else load_target)(function, op, backend)


def _in_baseline(
    job: Job, backend: Backend, user: Implementation
) -> tuple[Implementation, str | None]:
    """Under the name of its own rows, and with its identity."""
    if job.name or not job.options.baseline:
        return replace(user, name=job.name or user.name), None
    folder = job.options.baseline.resolve().parent
    owner = identity_of_target(job.function, folder)
    row = row_for(Row(user.op, backend.name, user.name), owner, job.owners, folder)
    return replace(user, name=row.impl), owner


def _traced_runner(job: Job, like: Like, chosen: str | None) -> Runner:
    # Late, since no other job needs the tracers.
    from gradharness.inputs.example import Example
    from gradharness.run.traced import TracedRunner, bind

    def load(function: Any, backend: str | None, hints: Any) -> tuple[Backend, Implementation]:
        found = function if callable(function) else find_target(function)[0]
        return _load(
            function, "", backend or (registry.guess(found, hints) if callable(found) else None)
        )

    backend, user = load(job.function, chosen, like.args)
    user = replace(user, op=job.name or re.sub(r"\.(apply|forward)$", "", user.name))
    example = Example(like.args, getattr(user.function, "parameters", None), like.spaces)
    reference = None
    if like.reference is not None:
        theirs, plain = load(like.reference, None, [ModuleType(backend.name)])
        reference = plain.name, bind(theirs.name, plain, example)
    own = bind(backend.name, user, example)
    return TracedRunner(job, backend, *_in_baseline(job, backend, user), example, own, reference)
