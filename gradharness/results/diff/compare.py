"""Two runs, cell by cell."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gradharness.results.conditions import allowances_of
from gradharness.results.diff.shifts import Shift, gravity, lapsed, shifts_of
from gradharness.results.model import Cell, Results, grouped
from gradharness.results.wording import allowances, version_of
from gradharness.results.worsening import lapse

# In the order shown. Only `regressed` decides the exit status.
HEADINGS = {
    "regressed": "Regressed",
    "fixed": "Fixed",
    "convention": "Changed convention",
    "changed": "Changed, neither fixed nor regressed",
    "unconfirmed": "New, but found only by random search",
}


@dataclass
class Change:
    """The shifts of one kind in one cell, the gravest first."""

    old: Cell
    new: Cell
    shifts: list[Shift]


@dataclass
class Diff:
    compared: int = 0
    changes: dict[str, list[Change]] = field(default_factory=lambda: {k: [] for k in HEADINGS})
    # Cells that ran in one file only, each with the other file's reason.
    only_old: list[tuple[Cell, str]] = field(default_factory=list)
    only_new: list[tuple[Cell, str]] = field(default_factory=list)
    versions: list[tuple[str, str, str]] = field(default_factory=list)  # backend, old, new
    warnings: list[str] = field(default_factory=list)


def compare(old: Results, new: Results) -> Diff:
    comparison = Diff()
    before, after = ({cell.identity: cell for cell in run.cells} for run in (old, new))
    versions = set()
    # Another release may name other parts as left out.
    is_same_harness = old.environment.get("gradharness") == new.environment.get("gradharness")
    for identity in sorted(before.keys() | after.keys()):
        was, now = before.get(identity), after.get(identity)
        shifts = []
        if was and now and was.level:
            why = lapse(now, len(was.left_out) if is_same_harness else None)
            shifts += [lapsed(now, why)] if why else []
        if was and now and was.level and now.level:
            comparison.compared += 1
            versions.add((now.backend, version_of(old, was), version_of(new, now)))
            shifts += shifts_of(was, now)
        elif was and was.level:
            comparison.only_old.append((was, _why_absent(now)))
        elif now and now.level:
            comparison.only_new.append((now, _why_absent(was)))
        for kind, own in grouped(
            sorted(shifts, key=gravity, reverse=True), lambda s: s.kind
        ).items():
            comparison.changes[kind].append(Change(before[identity], after[identity], own))
    for changes in comparison.changes.values():
        changes.sort(key=lambda change: gravity(change.shifts[0]), reverse=True)
    comparison.versions = sorted(versions)
    comparison.warnings = list(_warnings(old, new, comparison.compared))
    return comparison


def _why_absent(cell: Cell | None) -> str:
    return "not in the file" if cell is None else cell.not_run or "no point was judged"


def _warnings(old: Results, new: Results, compared: int) -> Iterator[str]:
    if not compared:
        yield "No cell ran in both files, so nothing was compared."
    was, now = (run.environment.get("gradharness") for run in (old, new))
    if was != now:
        yield f"gradharness itself changed ({was} to {now}), so its samples or specs may differ."
    earlier, later = ({cell.key[:3]: cell for cell in run.cells} for run in (old, new))
    shared = [(earlier[row], later[row]) for row in earlier if row in later]
    pairs = [(allowances_of(old, one), allowances_of(new, other)) for one, other in shared]
    for pair in dict.fromkeys(pairs or [(allowances(old), allowances(new))]):
        was, now = (words or "the defaults" for words in pair)
        if was != now:
            yield f"The old run was judged with {was}, and the new one with {now}."
