"""A trial's points in the terms of a results file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradharness.backends import tuples
from gradharness.backends.base import NotRun
from gradharness.exact.program.masks import beyond_ordinary
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.truth import UNDECIDED
from gradharness.floats import Floats
from gradharness.inputs.cotangents import split_seeded_way, split_way
from gradharness.inputs.seeds import with_seed
from gradharness.judge.rule import Indices
from gradharness.results.findings import error_finding, extent_of
from gradharness.results.model import Answer, Finding, Numbers
from gradharness.results.numbers import to_inputs, to_numbers, to_params
from gradharness.results.regions import region_name
from gradharness.run.judged import Judged
from gradharness.run.trial import Raised, Trial
from gradharness.vocabulary import ORDER, Outcome

_SEEDS_IN_WORDS = {"reverse": "a cotangent", "forward": "a tangent", "second": "two seeds"}


def finding_of(
    trial: Trial, judged: Judged, members: Indices, found_by: str, fixed: int = 0
) -> Finding:
    """For points of one outcome and region. The witness is the first of the most ordinary.

    If some are `fixed`, which come first, it is one of those, so that no seed moves it.
    """
    program, verdicts = trial.grader.program, judged.verdicts
    decades = beyond_ordinary(program, judged.points[members])
    moved = _arguments_moved(trial, judged.points[members])
    index = int(members[np.lexsort((moved[: fixed or None], decades[: fixed or None]))[0]])
    order = ORDER[trial.key.mode]
    position = np.unravel_index(verdicts.entries[index], program.shape(order))
    output, hessian_row = int(position[0]), int(position[1]) if order == 2 else 0
    point, way = judged.points[index], str(judged.ways[index])
    outcome = Outcome(verdicts.outcomes[index])
    region = region_name(program, int(judged.regions[index]), trial.grader.oracle.locations)
    common: dict[str, Any] = {
        "region": region,
        "count": len(members),
        "extent": extent_of(program.args, judged.points[members]),
        "found_by": found_by,
        "ordinary": bool(decades[members == index][0] == 0),
    }
    if outcome is Outcome.ERROR:
        return replace(_error_at(trial, point, judged.raised[index]), **common)
    overflows = np.isinf(trial.grader.fmt.round(verdicts.expected[members]))
    cotangent, own_way = split_way(way, trial.grader.fmt)
    seed, own_way = split_seeded_way(own_way)
    call = replace(trial.call(point[None]), cotangent=cotangent)
    member, call, start = tuples.member_at(call if seed == 1 else with_seed(call, seed), output)
    if order == 0:
        shown: Any = slice(start, start + math.prod(call.result_shape))
        entry = "value" if member is None else f"value of member {member}"
    else:
        shown = position[:order]
        entry = "gradient" if order == 1 else "Hessian"
        entry += f" row {hessian_row}" if order == 2 and program.n > 1 else ""
        entry += f" of result {output}" if program.m > 1 else ""
        entry += f" times a cotangent of {cotangent:.3g}" if cotangent != 1 else ""
        entry += f" times {_SEEDS_IN_WORDS[trial.key.mode]} of {seed:g}" if seed != 1 else ""
    message = _advice(program.args, point, region) if outcome is Outcome.UNSPECIFIED else ""
    return Finding(
        outcome.word,
        to_inputs(program.args.split(point)),
        to_numbers(verdicts.got[index][shown] * seed**order),
        _expected(verdicts.expected[index][shown] * seed**order),
        trial.backend.reproducer(call, own_way, output - start if order else 0, hessian_row),
        params=to_params(program.params),
        entry=entry,
        way=way,
        output=output,
        message=message,
        overflows=int(overflows.reshape(len(members), -1).any(axis=1).sum()),
        **common,
    )


def _arguments_moved(trial: Trial, points: Floats) -> Indices:
    """From the example. The fewer, the plainer it is which of them causes a finding."""
    program = trial.grader.program
    if program.example is None:
        return np.zeros(len(points), np.intp)
    differs = points != program.example
    return np.sum([differs[:, at].any(axis=1) for at in program.args.columns.values()], axis=0)


def answer_of(trial: Trial, judged: Judged, index: int, edge: str) -> Answer:
    program, verdicts = trial.grader.program, judged.verdicts
    return Answer(
        edge,
        to_inputs(program.args.split(judged.points[index])),
        to_params(program.params),
        to_numbers(verdicts.got[index]),
        _expected(verdicts.expected[index]),
        Outcome(verdicts.outcomes[index]).word,
    )


def error_of(trial: Trial, points: Floats, cause: str) -> Finding:
    """With the first of the points at which the implementation fails."""
    sound, failing = 0, len(points)
    while failing - sound > 1:
        size = (sound + failing) // 2 if sound else 1
        try:
            trial.answers(points[:size])
            sound = size
        except (Raised, NotRun) as error:
            failing, cause = size, str(error)
    return replace(_error_at(trial, points[failing - 1], cause), count=len(points))


def _error_at(trial: Trial, point: Floats, cause: str) -> Finding:
    program = trial.grader.program
    try:
        script = trial.backend.reproducer(tuples.member_at(trial.call(point[None]), 0)[1], "", 0, 0)
    except Exception:  # whatever broke the call may break its script too
        script = ""
    inputs, params = to_inputs(program.args.split(point)), to_params(program.params)
    finding = error_finding(cause)
    return replace(finding, inputs=inputs, params=params, reproducer=script)


def _advice(args: Arguments, point: Floats, region: str) -> str:
    if not region.startswith(("edge:", UNDECIDED)):
        return "the error cannot be measured there: the truth overflows, or turns within a ULP"
    if region.startswith("edge:"):
        return "the formulas have no value on this edge: give it a `value`, or widen its `args`"
    at = " and ".join(
        f"all({name} == {x.tolist() if x.any() else 0})" if x.ndim else f"{name} == {x + 0.0}"
        for name, x in args.split(point).items()
    )
    return f'the spec does not decide this point: declare an edge that covers it, at = "{at}"'


def _expected(numbers: Floats) -> Numbers | None:
    return None if np.isnan(numbers).all() else to_numbers(numbers)
