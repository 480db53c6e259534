"""One cell: every parameter set and length of an op, gathered into counts and findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.floats import FORMATS, Floats
from gradharness.program.model import Program
from gradharness.results.findings import joined
from gradharness.results.model import Cell, Finding, Witness
from gradharness.results.plots import plot_data
from gradharness.run.findings import answer_of, error_of, finding_of
from gradharness.run.hunt import hunted_points
from gradharness.run.sample import Sample
from gradharness.run.trial import Judged, Raised, Trial
from gradharness.spec.model import USUAL_LENGTH
from gradharness.vocabulary import OUTCOMES, Outcome, level_of


def fill_cell(
    cell: Cell, parts: Sequence[tuple[Trial, Sample]], witnesses: Sequence[Witness]
) -> Cell:
    totals, reasons = _Totals(), []
    lengths = [sample.program.length for _, sample in parts]
    shown_length = USUAL_LENGTH if USUAL_LENGTH in lengths else next(iter(lengths), None)
    for trial, sample in parts:
        try:
            judged = _judge_sample(trial, sample, witnesses, totals)
        except NotRun as reason:
            reasons.append(str(reason))
            cell.left_out.append(f"{_label(sample.program)}: {reason}")
            continue
        if judged and sample.program.length == shown_length:
            _show(cell, trial, sample, judged)
    cell.counts = {word: totals.counts[word] for word in OUTCOMES if totals.counts[word]}
    cell.findings = joined(totals.findings, FORMATS[cell.dtype])
    cell.level = level_of(cell.counts)
    cell.max_ulp = repr(totals.max_ulp) if totals.max_ulp >= 0 else None
    if not cell.counts:
        cell.not_run, cell.left_out = next(iter(reasons), "no sample is left to try"), []
    return cell


class _Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self.max_ulp = -1.0

    def add(self, trial: Trial, judged: Judged, fixed: int) -> None:
        outcomes, ulps = judged.verdicts.outcomes, judged.verdicts.ulps
        # `masked` makes no claim at infinity, which is no gap in the spec.
        counted = np.asarray(np.isfinite(judged.points).all(axis=1) | (trial.key.mode != "masked"))
        tally = np.bincount(outcomes[counted], minlength=len(OUTCOMES)).tolist()
        self.counts.update(dict(zip(OUTCOMES, tally, strict=True)))
        for each in filter(None, (judged, judged.hidden)):
            self.findings += _findings(trial, each, counted, fixed)
        self.max_ulp = float(ulps[np.isfinite(ulps)].max(initial=self.max_ulp))

    def add_error(self, trial: Trial, points: Floats, error: Raised, found_by: str) -> None:
        self.counts["error"] += len(points)
        self.findings.append(replace(error_of(trial, points, str(error)), found_by=found_by))


def _judge_sample(
    trial: Trial, sample: Sample, witnesses: Sequence[Witness], totals: _Totals
) -> Judged | None:
    points, fixed = sample.points(witnesses)
    if not len(points):
        return None
    try:
        judged = _judge(trial, points, fixed, totals)
    except Raised as error:
        totals.add_error(trial, points, error, "grid")
        return None
    # These come first, so that a shrunk point is the witness in place of the one that was drawn.
    if len(hunted := hunted_points(trial, sample, judged, fixed)):
        try:
            totals.add(trial, trial.judge(hunted), fixed=0)
        except Raised as error:
            totals.add_error(trial, hunted, error, "search")
    totals.add(trial, judged, fixed)
    return judged


def _judge(trial: Trial, points: Floats, fixed: int, totals: _Totals) -> Judged:
    """An error that only a drawn point causes must not change the verdict on the fixed ones."""
    try:
        return trial.judge(points)
    except Raised as error:
        if fixed in (0, len(points)):
            raise
        judged = trial.judge(points[:fixed])
        totals.add_error(trial, points[fixed:], error, "search")
        return judged


def _label(program: Program) -> str:
    settings = [f"{name} = {float(value)!r}" for name, value in program.params.items()]
    return ", ".join(
        settings if program.length is None else [*settings, f"length {program.length}"]
    )


def _findings(trial: Trial, judged: Judged, counted: np.ndarray, fixed: int) -> Iterator[Finding]:
    others = np.flatnonzero(counted & (judged.verdicts.outcomes != Outcome.PASS))
    groups = judged.groups[others]
    for first in np.sort(np.unique(groups, return_index=True)[1]):
        members = others[groups == groups[first]]
        yield finding_of(trial, judged, members, "grid" if members[0] < fixed else "search")


def _show(cell: Cell, trial: Trial, sample: Sample, judged: Judged) -> None:
    """What the report draws."""
    program, verdicts = sample.program, judged.verdicts
    if (cell.mode in ("value", "reverse", "forward") or sample.is_one_point) and len(sample.grid):
        cell.answers += [answer_of(trial, judged, i, edge) for i, edge in sample.probes.items()]
    if cell.mode == "reverse" and cell.plot is None and not sample.is_one_point:
        cell.plot = plot_data(
            program.args.split(judged.points),
            {name: float(value) for name, value in program.params.items()},
            tuple(name for name, space in program.args.spaces.items() if space.curved),
            sample.fmt,
            verdicts.expected,
            verdicts.got,
            verdicts.ulps,
            verdicts.outcomes,
        )
