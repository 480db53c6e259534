"""The samples at which an implementation raises, so that they cost no others."""

from collections.abc import Iterator

import numpy as np

from gradharness.floats import Floats
from gradharness.judge.rule import Indices
from gradharness.run.judged import Judged
from gradharness.run.trial import Raised, Trial

# If so many of the simplest points raise, and as many from all over, the function is broken.
_ENOUGH = 16
_PARTS = 4
_FEW = 16  # points, which are tried one by one: those that raise seldom come alone


def judge_each(trial: Trial, points: Floats) -> Judged:
    """Raises `Raised` only for an error that is not some points' own."""
    try:
        return trial.judge(points)
    except Raised:
        inside = np.flatnonzero(~trial.grader.may_raise(points))
        tried = np.union1d(inside[:_ENOUGH], inside[:: len(inside) // _ENOUGH + 1])
        if len(tried) and all(_cause(trial, points[[index]]) is not None for index in tried):
            raise
    return trial.judge(points, dict(_causes(trial, points, np.arange(len(points)))))


def _cause(trial: Trial, points: Floats) -> str | None:
    try:
        trial.answers(points)
    except Raised as error:
        return str(error)
    return None


def _causes(trial: Trial, points: Floats, chosen: Indices) -> Iterator[tuple[int, str]]:
    parts = np.array_split(chosen, _PARTS) if len(chosen) > _FEW else chosen[:, None]
    for part in parts:
        if (cause := _cause(trial, points[part])) is not None:
            yield from [(int(part[0]), cause)] if len(part) == 1 else _causes(trial, points, part)
