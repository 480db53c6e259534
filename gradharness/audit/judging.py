"""One call of a framework's op: in each mode, at its sample and with edges planted in it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from gradharness.audit.auditor import Auditor, OpCall
from gradharness.audit.confirming import reviewed
from gradharness.audit.scripts import Checked
from gradharness.backends.base import NotRun, reason_for
from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.realsize.cells import as_second, surveyed, together
from gradharness.realsize.drawing import generator
from gradharness.realsize.numbers import Arrays, coarsest, like, signed
from gradharness.realsize.subject import Draw, Request, Subject
from gradharness.realsize.survey import ArraySurvey, Manner
from gradharness.results.findings import error_finding
from gradharness.results.model import Cell, CellKey, Finding

# A call's other arguments state its sizes, and its indices may have to differ.
_FIXED = ("sizes", "layouts", "integers")
ROUTES = ("reverse", "forward")

Timing = Callable[[], AbstractContextManager[object]]  # around the calls for one input


def judge_call(
    auditor: Auditor, call: OpCall, key: CellKey, modes: Collection[str], seed: int, watch: Timing
) -> Iterator[Cell]:
    """The key's cell in each mode."""
    if first := [mode for mode in modes if mode != "second"]:
        yield from _cells(auditor, call, key, first, seed, "", watch)
    if "second" in modes:
        yield together(
            as_second(cell, route)
            for route in ROUTES
            for cell in _cells(auditor, call, key, ROUTES, seed, route, watch)
        )


def _cells(
    auditor: Auditor,
    call: OpCall,
    key: CellKey,
    modes: Collection[str],
    seed: int,
    route: str,
    watch: Timing,
) -> list[Cell]:
    try:
        with watch():
            subject = _subject(auditor, call, key, route)
        checked = Checked(auditor, call, subject, key.dtype, key.compiled, route)
        manner = Manner(
            forward_at_edges=True,
            replays=not route,
            honours_detach=not call.has_spec,
            plants_in=call.moving,
            review=partial(reviewed, checked),
        )
        survey = ArraySurvey(subject, None, Options(seed=seed, fixed=_FIXED), {}, manner)
        cells = list(surveyed(survey, key, modes, checked.script, watch=watch))
    except Exception as error:
        return [_failed(auditor, call, key._replace(mode=mode), error) for mode in modes]
    return [
        replace(x, kind="native", left_out=[], findings=[_placed(f, call) for f in x.findings])
        for x in cells
    ]


def _failed(auditor: Auditor, call: OpCall, key: CellKey, error: Exception) -> Cell:
    why = reason_for(error)
    if not key.compiled or isinstance(error, NotRun) or not _runs_eagerly(auditor, call, key):
        return Cell(*key, not_run=why)
    if any(file in str(error.__context__ or error) for file in auditor.test_tools):
        return Cell(*key, not_run="the wrapper that its tests put around it cannot be compiled")
    return Cell(*key, "failing", None, {"error": 1}, [error_finding(why)])


def _runs_eagerly(auditor: Auditor, call: OpCall, key: CellKey) -> bool:
    """Then it is the compiler that fails, and not the sample."""
    with suppress(Exception):
        subject = _subject(auditor, call, key._replace(compiled=False), "")
        return bool(subject.values(Draw.of_example(subject.leaves)))
    return False


def _subject(auditor: Auditor, call: OpCall, key: CellKey, route: str) -> Subject:
    function = partial(auditor.differentiating.floats, auditor.function_of(call))
    arrays, moving = call.arrays, call.moving
    if route:
        seeds = _seeds(auditor, call, key, route)
        places = [list(arrays).index(name) for name in moving]
        function = partial(getattr(auditor.derivatives, route), function, places, len(arrays))
        arrays, moving = arrays | seeds, (*moving, *seeds)
    args = tuple(auditor.differentiating.native(x, key.dtype) for x in arrays.values())
    return auditor.subject(Request(function, args, tuple(arrays), moving, key.compiled, key.device))


def _seeds(auditor: Auditor, call: OpCall, key: CellKey, route: str) -> Arrays:
    subject = _subject(auditor, call, key, "")
    step = subject.step(Draw.of_example(subject.leaves))
    if step.values and coarsest(step.values.values()).eps > FORMATS[key.dtype].eps:
        raise NotRun("its results are rounded to a coarser dtype, which a second order cannot tell")
    shaped = [call.arrays[name] for name in call.moving]
    if route == "reverse":
        results = enumerate(step.values.values())
        shaped = [x for place, x in results if place in step.seeded or auditor.seeds_all]
    word = "cotangent" if route == "reverse" else "tangent"
    return {f"{word}{k}": like(signed(generator(0, word, k), x), x) for k, x in enumerate(shaped)}


def _placed(finding: Finding, call: OpCall) -> Finding:
    """An edge is a region of its own, or a known fault there would excuse one anywhere."""
    recipe = finding.recipe or {}
    edge = f"@{recipe['edge']}" if "edge" in recipe else ""
    return replace(finding, region=finding.region + edge, recipe=recipe | {"call": call.expression})
