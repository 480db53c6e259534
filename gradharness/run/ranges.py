"""Where a finding holds without a gap, so that no range in words claims a point that passed."""

from collections.abc import Sequence

import numpy as np

from gradharness.exact.program.model import Program
from gradharness.floats import Floats
from gradharness.judge.rule import Outcomes
from gradharness.results.findings import is_banded, is_fault, signs_of
from gradharness.results.model import Finding
from gradharness.results.numbers import from_numbers, to_params
from gradharness.vocabulary import OUTCOMES, Outcome

_MOST_RUNS = 4

Batch = tuple[Program, Floats, Outcomes]


def mark_gaps(finding: Finding, batches: Sequence[Batch]) -> None:
    """Fill in `scattered` and `runs`, given all that its cell judged."""
    own = [batch for batch in batches if to_params(batch[0].params) == finding.params]
    if not own or not finding.extent:
        return
    sizes = np.concatenate([_sizes(finding, program, points) for program, points, _ in own])
    outcomes = np.concatenate([batch[2] for batch in own])
    alike = outcomes == OUTCOMES.index(finding.outcome)
    least = Outcome.HAZARD if is_fault(finding.outcome) else Outcome.IMPRECISE
    breaks = ~alike & ((outcomes < least) | (outcomes == Outcome.UNSPECIFIED))
    low, high = np.transpose([from_numbers(ends) for ends in finding.extent.values()])
    within = ((low <= sizes) & (sizes <= high)).all(axis=1)
    finding.scattered = bool((within & breaks).any())
    if is_banded(finding):
        line = sizes[:, 0]
        members = alike & (line > 0) & np.isfinite(line)
        finding.runs = _runs(line[members], within[members], np.sort(line[breaks]))


def _sizes(finding: Finding, program: Program, points: Floats) -> Floats:
    """Of each argument; NaN where a number lacks the sign of the finding's region."""
    columns = []
    for part, sign in zip(program.args.split(points).values(), signs_of(finding), strict=True):
        rows = part.reshape(len(points), -1)
        other_sign = np.signbit(rows[:, 0]) != (sign == "-") if sign in ("+", "-") else False
        columns.append(np.where(other_sign, np.nan, np.abs(rows).max(axis=1)))
    return np.transpose(columns)


def _runs(sizes: Floats, own: np.ndarray, breaks: Floats) -> list[list[str]]:
    """The stretches between two breaks that hold the most of the finding's own points."""
    stretches = np.searchsorted(breaks, sizes)
    held, counts = np.unique(stretches[own], return_counts=True)
    runs = (sizes[stretches == each] for each in held[np.argsort(-counts, kind="stable")])
    return [[repr(float(run.min())), repr(float(run.max()))] for run in runs][:_MOST_RUNS]
