"""The points that Hypothesis adds once an implementation has answered.

It climbs toward greater error in a cell that has not failed yet, and it shrinks the faults that
only drawn points show.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.backends.gpu_guard import DeviceLost
from gradharness.floats import Floats
from gradharness.inputs.cotangents import split_seeded_way
from gradharness.inputs.grid import simplest_first, slot_for, without
from gradharness.inputs.search import MOST_EXAMPLES, STARTS
from gradharness.judge.rule import Indices
from gradharness.run.judged import Judged
from gradharness.run.sample import Sample
from gradharness.run.trial import Raised, Trial
from gradharness.vocabulary import ORDER, Outcome

# Each try is a call of the implementation, and most need the envelope, which is costly for arrays.
_TRIES_TO_SHRINK = 12
_TRIES_IF_COSTLY = 8


def hunted_points(trial: Trial, sample: Sample, judged: Judged, fixed: int) -> Floats:
    """New points, the simplest first. The first `fixed` of the judged points were not drawn."""
    starts, witnesses = _worth_climbing(judged), _only_drawn(judged, fixed)
    if not sample.examples or not (len(starts) or len(witnesses)):
        return judged.points[:0]
    # Equal answers lead to an equal hunt, so a warm run need not repeat it.
    seen = hashlib.sha256(judged.points.tobytes() + judged.verdicts.got.tobytes()).hexdigest()
    settings = (sample.seed, sample.examples, trial.key.mode, trial.grader.criteria.tolerance, seen)
    slot = slot_for(sample.program, sample.fmt, sample.where, *settings)
    return slot.get(partial(_hunt, trial, sample, judged, starts, witnesses))


def _is_fault(outcomes: np.ndarray) -> np.ndarray:
    return (outcomes >= Outcome.HAZARD) & (outcomes <= Outcome.WRONG)


def _fails(judged: Judged) -> bool:
    return bool(np.isin(judged.verdicts.outcomes, (Outcome.NONFINITE, Outcome.WRONG)).any())


def _strain(judged: Judged) -> Floats:
    inexact = np.isin(judged.verdicts.outcomes, (Outcome.IMPRECISE, Outcome.LOST))
    return np.where(inexact & np.isfinite(judged.points).all(axis=1), judged.verdicts.strain, 0)


def _worth_climbing(judged: Judged) -> Indices:
    """The points nearest to failing, unless one fails already."""
    if _fails(judged):
        return np.empty(0, np.intp)
    strain = _strain(judged)
    return np.argsort(-strain, kind="stable")[: min(STARTS, np.count_nonzero(strain))]


def _only_drawn(judged: Judged, fixed: int) -> Indices:
    """The first point of each fault that the fixed points lack."""
    firsts = np.unique(judged.groups, return_index=True)[1]
    return firsts[(firsts >= fixed) & _is_fault(judged.verdicts.outcomes[firsts])]


def _hunt(
    trial: Trial, sample: Sample, judged: Judged, starts: Indices, witnesses: Indices
) -> Floats:
    from gradharness.inputs.hypothesis_runs import Stop  # Hypothesis is slow to import

    faults = [(judged.points[i], judged.groups[i], judged.ways[i]) for i in witnesses]
    found = [judged.points[:0]]
    if len(starts):
        # Modes of one order often err alike, and then one climb serves them all.
        strain = _strain(judged)
        errors = hashlib.sha256(np.column_stack([judged.points, strain])[strain > 0].tobytes())
        settings = (
            sample.seed,
            sample.examples,
            trial.grader.criteria.tolerance,
            errors.hexdigest(),
        )
        slot = slot_for(sample.program, sample.fmt, sample.where, ORDER[trial.key.mode], *settings)
        found.append(climbed := slot.get(partial(_climb, trial, sample, judged, starts)))
        with suppress(Stop):
            top = _attempt(trial, sample, climbed[-1])
            if top and _fails(top):
                faults.append((climbed[-1], top.groups[0], top.ways[0]))
    found += [_shrink(trial, sample, *fault) for fault in faults]
    points = without(np.concatenate(found), judged.points)
    return simplest_first(sample.fmt, points[sample.wanted(points)])


def _climb(trial: Trial, sample: Sample, judged: Judged, starts: Indices) -> Floats:
    """The points that were tried. If one failed, it is the last."""
    from gradharness.inputs import drawing, hypothesis_runs

    narrowed = _narrowed(trial, judged.ways[starts])

    def strain(point: Floats) -> float:
        one = _attempt(narrowed, sample, point)
        if one and _fails(one):
            raise hypothesis_runs.Stop
        return float(_strain(one)[0]) if one else -1.0

    nearby = drawing.around(sample.program.args, sample.fmt, judged.points[starts])
    count = min(sample.examples, _TRIES_IF_COSTLY if sample.program.is_costly else MOST_EXAMPLES)
    return hypothesis_runs.climb(nearby, strain, str(sample.seed), count)


def _shrink(trial: Trial, sample: Sample, point: Floats, group: int, way: str) -> Floats:
    """The simplest point found with the same fault, or none."""
    from gradharness.inputs import drawing, hypothesis_runs

    args, narrowed = sample.program.args, _narrowed(trial, [way])

    def fails_alike(point: Floats) -> bool:
        one = _attempt(narrowed, sample, point)
        return one is not None and one.groups[0] == group

    shorter = drawing.simpler(args, sample.fmt, point)
    failing = hypothesis_runs.shrink(shorter, fails_alike, _TRIES_TO_SHRINK)
    return np.reshape(failing[-1:], (-1, args.n))


def _narrowed(trial: Trial, ways: Iterable[str]) -> Trial:
    """To the seeds of these ways, and to their routes to a Hessian, of which each is costly."""
    seeds, routes = zip(*(split_seeded_way(str(way)) for way in ways), strict=True)
    return replace(
        trial,
        ways=tuple(dict.fromkeys(routes)) if trial.key.mode == "second" else None,
        seeds=tuple(seed for seed in dict.fromkeys(seeds) if seed != 1),
    )


def _attempt(trial: Trial, sample: Sample, point: Floats) -> Judged | None:
    from gradharness.inputs.hypothesis_runs import Stop

    try:
        return trial.judge(point[None]) if sample.wanted(point[None])[0] else None
    except (Raised, NotRun, DeviceLost):
        raise Stop from None
