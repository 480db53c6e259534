"""One cell: every parameter set and length of an op, gathered into counts and findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.exact.program.model import Program
from gradharness.exact.spec.model import USUAL_LENGTH
from gradharness.floats import FORMATS, Floats
from gradharness.judge.without_a_spec import has_no_value
from gradharness.results.findings import (
    affects,
    joined,
    quantiles_of,
    size_on_grid,
    sizes_of,
    with_size,
)
from gradharness.results.model import Cell, Finding, Witness
from gradharness.results.not_run import NO_SAMPLE
from gradharness.results.numbers import to_inputs, to_params
from gradharness.results.plots import add_outcomes, plot_data
from gradharness.run.findings import answer_of, error_of, finding_of
from gradharness.run.hunt import hunted_points
from gradharness.run.judged import Judged
from gradharness.run.raising import judge_each
from gradharness.run.ranges import Batch, mark_gaps
from gradharness.run.sample import Sample
from gradharness.run.trial import Raised, Trial
from gradharness.vocabulary import OUTCOMES, Outcome, level_of


def fill_cell(
    cell: Cell, parts: Sequence[tuple[Trial, Sample]], witnesses: Sequence[Witness]
) -> Cell:
    totals, reasons = _Totals(), []
    refused: dict[str, str] = {}
    lengths = [sample.program.length for _, sample in parts]
    shown_length = USUAL_LENGTH if USUAL_LENGTH in lengths else next(iter(lengths), None)
    for trial, sample in parts:
        try:
            judged = _judge_sample(trial, sample, witnesses, totals)
        except NotRun as reason:
            reasons.append(str(reason))
            cell.left_out.append(f"{_label(sample.program)}: {reason}")
            continue
        reasons += trial.refused.values()
        refused |= trial.refused
        if judged and sample.program.length == shown_length:
            _show(cell, trial, sample, judged)
    _complete_plots(cell, totals.batches)
    cell.left_out += [f"{what}: {why}" for what, why in refused.items()]
    cell.rejected, cell.without_value = totals.rejected, totals.without_value
    cell.counts, cell.other_sizes = _in_order(totals.counts), _in_order(totals.other_sizes)
    cell.findings = joined(totals.findings, FORMATS[cell.dtype])
    for finding in cell.findings:
        mark_gaps(finding, totals.batches)
        finding.quantiles = totals.quantiles(finding)
        finding.affects = affects(finding, FORMATS[cell.dtype])
    cell.level = level_of(cell.counts)
    cell.max_ulp = repr(totals.max_ulp) if totals.max_ulp >= 0 else None
    if not cell.counts:
        cell.not_run, cell.left_out = next(iter(reasons), NO_SAMPLE), []
    return cell


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {word: counts[word] for word in OUTCOMES if counts[word]}


def _counted(trial: Trial, judged: Judged) -> np.ndarray:
    """`masked` makes no claim at infinity, which is no gap in the spec."""
    counted = np.ones(len(judged.points), bool)
    if trial.key.mode == "masked":
        counted = trial.grader.is_input(judged.points)
    counted[list(judged.stalled)] = False
    return counted


def _tally(outcomes: np.ndarray) -> dict[str, int]:
    return dict(zip(OUTCOMES, np.bincount(outcomes, minlength=len(OUTCOMES)).tolist(), strict=True))


class _Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self.max_ulp = -1.0
        self.rejected = self.without_value = 0
        # By outcome and region: the arguments' sizes at the grid's points, for each length.
        self._sizes: dict[tuple[str, str], list[dict[str, Floats]]] = defaultdict(list)
        self.batches: list[Batch] = []
        self.other_sizes: Counter[str] = Counter()

    def add(self, trial: Trial, judged: Judged, fixed: int = 0, grid: int = 0) -> None:
        """The first `fixed` points were not drawn, and the first `grid` are not witnesses."""
        outcomes, ulps = judged.verdicts.outcomes, judged.verdicts.ulps
        counted = _counted(trial, judged)
        self.counts.update(_tally(outcomes[counted]))
        raised = [index for index in judged.raised if counted[index]]
        self.rejected += int(np.count_nonzero(outcomes[raised] == Outcome.PASS))
        if trial.grader.program.example is not None:
            is_void = has_no_value(trial.grader.oracle, judged.points) & (outcomes == Outcome.PASS)
            self.without_value += int(np.delete(is_void, list(judged.raised)).sum())
        self.batches.append((trial.grader.program, judged.points, outcomes))
        for each in filter(None, (judged, judged.hidden)):
            for finding, on_grid in _findings(trial, each, counted, fixed, grid):
                self.findings.append(finding)
                sizes = sizes_of(trial.grader.program.args, on_grid)
                self._sizes[finding.outcome, finding.region] += [sizes] if len(on_grid) else []
        self.max_ulp = float(ulps[np.isfinite(ulps)].max(initial=self.max_ulp))

    def quantiles(self, finding: Finding) -> dict[str, list[str]] | None:
        if not (parts := self._sizes.get((finding.outcome, finding.region))):
            return None
        sizes = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return quantiles_of(finding.outcome, sizes)

    def add_error(self, trial: Trial, points: Floats, error: Raised, found_by: str) -> None:
        self.counts["error"] += len(points)
        self.findings.append(replace(error_of(trial, points, str(error)), found_by=found_by))


def _judge_sample(
    trial: Trial, sample: Sample, witnesses: Sequence[Witness], totals: _Totals
) -> Judged | None:
    points, fixed = sample.points(witnesses)
    aside = replace(trial, refused={})  # what a cell leaves out may not hang on these points
    if len(sample.other_sizes):
        with suppress(Raised):  # these decide nothing
            others = judge_each(aside, sample.other_sizes)
            totals.other_sizes.update(_tally(others.verdicts.outcomes[_counted(trial, others)]))
    if not len(points):
        return None
    try:
        judged = _judge(trial, points, fixed, totals)
    except Raised as error:
        totals.add_error(trial, points, error, "grid")
        return None
    # These come first, so that a shrunk point is the witness in place of the one that was drawn.
    if len(hunted := hunted_points(aside, sample, judged, fixed)):
        try:
            totals.add(trial, judge_each(replace(aside, is_offered=True), hunted))
        except Raised as error:
            totals.add_error(trial, hunted, error, "search")
    totals.add(trial, judged, fixed, len(sample.grid))
    return judged


def _judge(trial: Trial, points: Floats, fixed: int, totals: _Totals) -> Judged:
    """An error that only a drawn point causes must not change the verdict on the fixed ones."""
    try:
        return judge_each(trial, points)
    except Raised as error:
        if fixed in (0, len(points)):
            raise
        judged = judge_each(trial, points[:fixed])
        totals.add_error(trial, points[fixed:], error, "search")
        return judged


def _label(program: Program) -> str:
    settings = [f"{name} = {float(value)!r}" for name, value in program.params.items()]
    return ", ".join(
        settings if program.length is None else [*settings, f"length {program.length}"]
    )


def _findings(
    trial: Trial, judged: Judged, counted: np.ndarray, fixed: int, grid: int
) -> Iterator[tuple[Finding, Floats]]:
    """Each with its points on the grid."""
    others = np.flatnonzero(counted & (judged.verdicts.outcomes != Outcome.PASS))
    groups = judged.groups[others]
    for first in np.sort(np.unique(groups, return_index=True)[1]):
        members = others[groups == groups[first]]
        undrawn = int(np.count_nonzero(members < fixed))
        finding = finding_of(trial, judged, members, "grid" if undrawn else "search", undrawn)
        on_grid = members[members < grid]
        ulps = judged.verdicts.ulps[on_grid]
        finding = with_size(finding, size_on_grid(finding.outcome, ulps))
        if finding.deepest is not None:
            point = judged.points[on_grid[np.nan_to_num(ulps).argmax()]]
            finding.deepest_at = to_inputs(trial.grader.program.args.split(point))
        yield finding, judged.points[on_grid]


def _show(cell: Cell, trial: Trial, sample: Sample, judged: Judged) -> None:
    """What the report draws."""
    program, verdicts = sample.program, judged.verdicts
    if (cell.mode in ("value", "reverse", "forward") or sample.is_one_point) and len(sample.grid):
        probes = [(i, edge) for i, edge in sample.probes.items() if i not in judged.raised]
        cell.answers += [answer_of(trial, judged, *probe) for probe in probes]
    if (
        cell.mode == "reverse"
        and not sample.is_one_point
        and len(judged.raised) < len(judged.points)
    ):
        answered = np.delete(np.arange(len(judged.points)), list(judged.raised))
        verdicts = verdicts.at(answered)
        plot = plot_data(
            program.args.split(judged.points[answered]),
            {name: float(value) for name, value in program.params.items()},
            tuple(name for name, space in program.args.spaces.items() if space.curved),
            sample.fmt,
            verdicts.expected,
            verdicts.got,
            verdicts.ulps,
            verdicts.outcomes,
        )
        if cell.plot is None:
            cell.plot = plot
        elif plot:
            cell.more_plots.append(plot)


def _complete_plots(cell: Cell, batches: list[Batch]) -> None:
    """With what went wrong at the other lengths, in the search, or by raising."""
    for plot in filter(None, (cell.plot, *cell.more_plots)):
        for program, points, outcomes in batches:
            others = outcomes != Outcome.PASS
            if others.any() and to_params(program.params) == plot["params"]:
                args = program.args.split(points[others])
                add_outcomes(plot, args, FORMATS[cell.dtype], outcomes[others])
