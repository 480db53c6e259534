"""The points that Hypothesis adds once an implementation has answered.

It climbs toward greater error in a cell that has not failed yet, and it shrinks the faults that
only drawn points show.
"""

import hashlib
from dataclasses import replace
from functools import partial

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.backends.gpu_guard import DeviceLost
from gradharness.cotangents import split_seeded_way
from gradharness.floats import Floats
from gradharness.judge.rule import Indices
from gradharness.run.judged import Judged
from gradharness.run.sample import Sample
from gradharness.run.trial import Raised, Trial
from gradharness.samples.grid import simplest_first, slot_for, without
from gradharness.samples.search import MOST_EXAMPLES, STARTS
from gradharness.vocabulary import Outcome

# Each try is a call of the implementation, and most need the envelope, which is dear for arrays.
_TRIES_TO_SHRINK = 12
_TRIES_IF_DEAR = 8


def hunted_points(trial: Trial, sample: Sample, judged: Judged, fixed: int) -> Floats:
    """New points, the simplest first. The first `fixed` of the judged points were not drawn."""
    starts, witnesses = _worth_climbing(judged), _only_drawn(judged, fixed)
    if not sample.examples or not (len(starts) or len(witnesses)):
        return judged.points[:0]
    # Equal answers lead to an equal hunt, so a warm run need not repeat it.
    seen = hashlib.sha256(judged.points.tobytes() + judged.verdicts.got.tobytes()).hexdigest()
    settings = (sample.seed, sample.examples, trial.key.mode, trial.grader.terms.tolerance, seen)
    slot = slot_for(sample.program, sample.fmt, sample.where, *settings)
    return slot.get(partial(_hunt, trial, sample, judged, starts, witnesses))


def _is_fault(outcomes: np.ndarray) -> np.ndarray:
    return (outcomes >= Outcome.HAZARD) & (outcomes <= Outcome.WRONG)


def _strain(judged: Judged) -> Floats:
    inexact = np.isin(judged.verdicts.outcomes, (Outcome.IMPRECISE, Outcome.LOST))
    return np.where(inexact & np.isfinite(judged.points).all(axis=1), judged.verdicts.strain, 0)


def _worth_climbing(judged: Judged) -> Indices:
    """The points nearest to failing, unless one fails already."""
    if np.isin(judged.verdicts.outcomes, (Outcome.NONFINITE, Outcome.WRONG)).any():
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
    from gradharness.samples import drawing, hypothesis_runs  # Hypothesis is slow to import

    args, fmt = sample.program.args, sample.fmt
    faults = [(judged.points[i], judged.groups[i], judged.ways[i]) for i in witnesses]

    def attempt(point: Floats, trial: Trial) -> Judged | None:
        try:
            return trial.judge(point[None]) if sample.wanted(point[None])[0] else None
        except (Raised, NotRun, DeviceLost):
            raise hypothesis_runs.Stop from None

    def strain(point: Floats) -> float:
        one = attempt(point, replace(trial, seeds=()))
        if one and one.verdicts.outcomes[0] in (Outcome.NONFINITE, Outcome.WRONG):
            faults.append((point, one.groups[0], one.ways[0]))
            raise hypothesis_runs.Stop
        return float(_strain(one)[0]) if one else -1.0

    def fails_alike(group: int, way: str, point: Floats) -> bool:
        seed, own_way = split_seeded_way(way)
        ways = (own_way,) if trial.key.mode == "second" else None  # each of a Hessian's is dear
        one = attempt(point, replace(trial, ways=ways, seeds=() if seed == 1 else (seed,)))
        return one is not None and one.groups[0] == group

    found = [judged.points[:0]]
    if len(starts):
        nearby, count = drawing.around(args, fmt, judged.points[starts]), sample.examples
        count = min(count, _TRIES_IF_DEAR) if sample.program.is_dear else count
        found.append(
            hypothesis_runs.climb(nearby, strain, str(sample.seed), min(count, MOST_EXAMPLES))
        )
    for point, group, way in faults:
        shorter = drawing.simpler(args, fmt, point)
        failing = hypothesis_runs.shrink(
            shorter, partial(fails_alike, group, str(way)), _TRIES_TO_SHRINK
        )
        found.append(np.reshape(failing[-1:], (-1, args.n)))
    points = without(np.concatenate(found), judged.points)
    return simplest_first(fmt, points[sample.wanted(points)])
