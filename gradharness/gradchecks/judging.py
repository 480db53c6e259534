"""One call of a framework's gradient check, judged on whole arrays."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from gradharness.backends import registry
from gradharness.backends.base import NotRun, reason_for
from gradharness.diagnosis.attaching import unwatched
from gradharness.exact.spec.model import Spec
from gradharness.gradchecks.reviewing import reviewed
from gradharness.inputs.example import argument_names
from gradharness.options import Options
from gradharness.realsize.cells import as_second, surveyed, together
from gradharness.realsize.culprits import whole_function
from gradharness.realsize.drawing import own_dtype
from gradharness.realsize.subject import Request
from gradharness.realsize.survey import ArraySurvey, Manner
from gradharness.record.sites import definition_of
from gradharness.recording import recorder_of
from gradharness.results.model import Cell, CellKey, Results, grouped
from gradharness.run.notes import results_of
from gradharness.run.runner import Plan
from gradharness.run.target import adopt_function
from gradharness.run.witnesses import Witnesses

# A hazard, such as the slope of a root at 0, has no right answer to hold a library to.
LEVEL = "correct"


@dataclass(frozen=True)
class Derivative:
    """A function to differentiate once. For a higher order, it takes a derivative itself."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    names: tuple[str, ...]
    modes: tuple[str, ...]
    route: str = ""  # the modes inside it, the outermost first
    needs_differences: bool = False  # since a replay would honour what is to be questioned


@dataclass(frozen=True)
class Gradcheck:
    backend: str
    name: str  # of the framework's function
    function: Callable[..., Any]
    derivatives: Callable[[tuple[str, ...]], Sequence[Derivative]]  # from the arguments' names
    count: int  # of the arguments
    rtol: float = 0.0
    atol: float = 0.0


def judge(call: Gradcheck, op: str) -> Results:
    """Without a verdict, its cells say why."""
    options = Options(level=LEVEL, rtol=call.rtol, atol=call.atol, sizes="ordinary")
    backend = registry.load(call.backend)
    try:
        with unwatched():
            user = backend.adopt(op, call.function, call.name, "", "")
            names = argument_names(getattr(user.function, "parameters", None) or (), call.count)
            derivatives = call.derivatives(tuple(names))
            parts = [cell for each in derivatives for cell in _cells(call, each, op, options)]
    except Exception as error:  # the original has passed it, and our failure is not the caller's
        why = reason_for(error)
        parts = [Cell(op, call.backend, call.name, "cpu", "float64", "reverse", False, not_run=why)]
    cells = [together(own) for own in grouped(parts, lambda cell: cell.key).values()]
    facts = {"version": backend.version(), "devices": backend.devices()}
    spec = Spec(op, (), "", summary=f"A call of `{call.name}`.", family="Traced")
    return results_of(options, {op: spec}, [Plan(call.backend, facts, [], [], [], {})], cells)


def name_of(function: Any) -> str:
    inner = function.func if isinstance(function, partial) else function
    inner = getattr(inner, "__self__", None) if _name(inner) in ("apply", "forward") else inner
    return re.sub(r"\W", "", _name(inner or function))


def _name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))


def _cells(call: Gradcheck, derivative: Derivative, op: str, options: Options) -> Iterator[Cell]:
    request = Request(derivative.function, derivative.args, derivative.names)
    subject = (recorder := recorder_of(call.backend)) and recorder.subject(request)
    if not subject or not any(leaf.example.size for leaf in subject.moving):
        raise NotRun("it has no dense floating array to differentiate by")

    @cache
    def witnesses() -> Witnesses:
        user = adopt_function(derivative.function, op, call.backend)[1]
        return Witnesses(subject, request, user, call.backend, None)

    whole = whole_function(name_of(call.function), definition_of(call.function))
    # A suite casts to float64 for the sake of differences, and its code is written for float32.
    manner = Manner(written_for="float32", review=partial(reviewed, subject))
    if derivative.route or derivative.needs_differences:
        manner = replace(manner, replays=False)
    if derivative.route:  # its seeds have the shapes of the results
        options = replace(options, fixed=("sizes",))
    survey = ArraySurvey(subject, None, options, {}, manner)
    key = CellKey(op, call.backend, call.name, subject.device, own_dtype(subject), "", False)
    for cell in surveyed(survey, key, derivative.modes, lambda *x: witnesses().script(*x), whole):
        yield as_second(cell, derivative.route) if derivative.route else cell
