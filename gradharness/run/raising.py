"""The samples at which an implementation raises, so that they cost no others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradharness.backends.base import NotRun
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
        if _all_fail(trial, points):
            raise
    except NotRun:
        # A rule that is missing at some values only is a bug, and no mode that was never offered.
        trial = replace(trial, is_offered=True)
        if trial.implementation.kind != "user" or _all_fail(trial, points, or_none_is_tried=True):
            raise
    errors = dict(_errors(trial, points, np.arange(len(points))))
    if trial.implementation.kind == "user" and trial.key.mode != "value":
        errors = {index: _of_its_pass(trial, points[[index]], x) for index, x in errors.items()}
    return trial.judge(points, errors)


def _all_fail(trial: Trial, points: Floats, or_none_is_tried: bool = False) -> bool:
    inside = np.flatnonzero(~trial.grader.may_raise(points))
    tried = np.union1d(inside[:_ENOUGH], inside[:: len(inside) // _ENOUGH + 1])
    return all(_error(trial, points[[i]]) for i in tried) if len(tried) else or_none_is_tried


def _of_its_pass(trial: Trial, point: Floats, error: Raised) -> Raised:
    """An input that the forward pass accepts has not been rejected."""
    try:
        trial.observe(point, "value")
    except (Raised, NotRun):
        return error
    return Raised(f"{error} (its value raises nothing there)")


def _error(trial: Trial, points: Floats) -> Raised | None:
    try:
        trial.answers(points)
    except Raised as error:
        return Raised(str(error), error.is_rejection)  # without the frames, which hold arrays
    return None


def _errors(trial: Trial, points: Floats, chosen: Indices) -> Iterator[tuple[int, Raised]]:
    parts = np.array_split(chosen, _PARTS) if len(chosen) > _FEW else chosen[:, None]
    for part in parts:
        if error := _error(trial, points[part]):
            yield from [(int(part[0]), error)] if len(part) == 1 else _errors(trial, points, part)
