"""One cell: every parameter set and length of an op, gathered into counts and findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gradharness.backends.base import NotRun
from gradharness.floats import FORMATS, Floats
from gradharness.results.findings import joined
from gradharness.results.model import Cell, Finding
from gradharness.results.plots import plot_data
from gradharness.run.request import Witness
from gradharness.run.sample import Sample
from gradharness.run.trial import Judged, Raised, Trial
from gradharness.samples.search import shrink
from gradharness.spec.problem import Problem
from gradharness.spec.variants import USUAL_LENGTH
from gradharness.vocabulary import OUTCOMES, Outcome, level_of


def fill_cell(
    cell: Cell, parts: Sequence[tuple[Trial, Sample]], witnesses: Sequence[Witness]
) -> Cell:
    counts: Counter[str] = Counter()
    findings: list[Finding] = []
    reasons, ulps = [], []
    lengths = [sample.problem.length for _, sample in parts]
    shown_length = USUAL_LENGTH if USUAL_LENGTH in lengths else next(iter(lengths), None)
    for trial, sample in parts:
        points, fixed = sample.points(witnesses)
        if not len(points):
            continue
        try:
            judged, search_error = _judge(trial, points, fixed)
        except NotRun as reason:
            reasons.append(str(reason))
            cell.left_out.append(f"{_label(sample.problem)}: {reason}")
            continue
        except Raised as error:
            counts["error"] += len(points)
            findings.append(trial.error(points, str(error)))
            continue
        if search_error:
            counts["error"] += search_error.count
            findings.append(search_error)
            points = judged.points
        # `masked` makes no claim at infinity, which is no gap in the spec.
        counted = np.asarray(np.isfinite(points).all(axis=1) | (cell.mode != "masked"))
        tally = np.bincount(judged.verdicts.outcomes[counted], minlength=len(OUTCOMES)).tolist()
        counts.update(dict(zip(OUTCOMES, tally, strict=True)))
        findings += _findings(trial, sample, judged, counted, fixed)
        if judged.hidden:
            findings += _findings(trial, sample, judged.hidden, counted, fixed)
        ulps += [judged.verdicts.ulps[np.isfinite(judged.verdicts.ulps)].max(initial=-1)]
        if sample.problem.length == shown_length:
            _show(cell, trial, sample, judged)
    cell.counts = {word: counts[word] for word in OUTCOMES if counts[word]}
    cell.findings = joined(findings, FORMATS[cell.dtype])
    cell.level = level_of(cell.counts)
    if max(ulps, default=-1) >= 0:
        cell.max_ulp = repr(float(max(ulps)))
    if not cell.counts:
        cell.not_run, cell.left_out = next(iter(reasons), "no sample is left to try"), []
    return cell


def _judge(trial: Trial, points: Floats, fixed: int) -> tuple[Judged, Finding | None]:
    """An error that only a drawn point causes must not change the verdict on the fixed ones."""
    try:
        return trial.judge(points), None
    except Raised as error:
        if fixed in (0, len(points)):
            raise
        judged = trial.judge(points[:fixed])
        return judged, replace(trial.error(points[fixed:], str(error)), found_by="search")


def _label(problem: Problem) -> str:
    settings = [f"{name} = {float(value)!r}" for name, value in problem.params.items()]
    return ", ".join(settings + [f"length {problem.length}"] * (problem.length is not None))


def _findings(
    trial: Trial, sample: Sample, judged: Judged, counted: NDArray[np.bool_], fixed: int
) -> Iterator[Finding]:
    others = np.flatnonzero(counted & (judged.verdicts.outcomes != Outcome.PASS))
    groups = _groups(judged)[others]
    _, firsts = np.unique(groups, return_index=True)
    for first in np.sort(firsts):
        members = others[groups == groups[first]]
        if members[0] < fixed:
            yield trial.finding(judged, members, "grid")
            continue
        finding = trial.finding(judged, members, "search")
        if Outcome.HAZARD <= judged.verdicts.outcomes[members[0]] <= Outcome.WRONG:
            with suppress(Raised, NotRun):
                finding = _shrunk(trial, sample, judged, int(members[0]), finding)
        yield finding


def _groups(judged: Judged) -> NDArray[np.int64]:
    return judged.regions * len(OUTCOMES) + judged.verdicts.outcomes


def _shrunk(trial: Trial, sample: Sample, judged: Judged, index: int, finding: Finding) -> Finding:
    group = _groups(judged)[index]

    def still_fails(candidates: Floats) -> NDArray[np.bool_]:
        return (_groups(trial.judge(candidates)) == group) & sample.wanted(candidates)

    if sample.problem.spec.unit:  # fewer digits would leave the sphere
        return finding
    simplest = shrink(sample.fmt, judged.points[index], still_fails)
    again = trial.judge(np.stack([simplest, judged.points[index]]))
    if _groups(again)[0] != group:
        return finding
    shrunk = trial.finding(again, np.array([0]), "search")
    return replace(joined([shrunk, finding], sample.fmt)[0], count=finding.count)


def _show(cell: Cell, trial: Trial, sample: Sample, judged: Judged) -> None:
    """What the report draws."""
    problem, verdicts = sample.problem, judged.verdicts
    if (cell.mode in ("value", "reverse", "forward") or sample.is_one_point) and len(sample.grid):
        cell.answers += [trial.answer(judged, i, edge) for i, edge in sample.probes.items()]
    if cell.mode == "reverse" and cell.plot is None and not sample.is_one_point:
        cell.plot = plot_data(
            problem.split(judged.points),
            {name: float(value) for name, value in problem.params.items()},
            problem.spec.unit,
            sample.fmt,
            verdicts.expected,
            judged.got,
            verdicts.ulps,
            verdicts.outcomes,
        )
