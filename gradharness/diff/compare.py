"""Two runs, cell by cell and region by region."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gradharness.diff.wording import allowances, table, unsigned_zeros, version_of
from gradharness.results.model import Answer, Cell, Finding, Numbers, Results
from gradharness.vocabulary import OUTCOMES, allows

# In the order shown. Only `regressed` decides the exit status.
HEADINGS = {
    "regressed": "Regressed",
    "fixed": "Fixed",
    "convention": "Changed convention",
    "changed": "Changed, neither fixed nor regressed",
    "unconfirmed": "New, but found only by random search",
}


@dataclass(frozen=True)
class Shift:
    """What became of one region of a cell."""

    kind: str
    region: str
    old: str  # an outcome
    new: str
    inputs: dict[str, Numbers]  # a witness
    params: dict[str, str]
    was: Numbers | None = None  # None where that run kept no answer at the witness
    now: Numbers | None = None
    expected: Numbers | None = None
    message: str = ""


@dataclass
class Change:
    """The shifts of one kind in one cell, the gravest first."""

    old: Cell
    new: Cell
    shifts: list[Shift]


@dataclass
class Comparison:
    old: Results
    new: Results
    compared: int = 0
    changes: dict[str, list[Change]] = field(default_factory=lambda: {k: [] for k in HEADINGS})
    # Cells that ran in one file only, each with the other file's reason.
    only_old: list[tuple[Cell, str]] = field(default_factory=list)
    only_new: list[tuple[Cell, str]] = field(default_factory=list)
    versions: list[tuple[str, str, str]] = field(default_factory=list)  # backend, old, new
    warnings: list[str] = field(default_factory=list)


def compare(old: Results, new: Results) -> Comparison:
    comparison = Comparison(old, new)
    before, after = ({_identity(cell): cell for cell in run.cells} for run in (old, new))
    versions = set()
    for identity in sorted(before.keys() | after.keys()):
        was, now = before.get(identity), after.get(identity)
        if was and now and was.level and now.level:
            comparison.compared += 1
            versions.add((now.backend, version_of(old, was), version_of(new, now)))
            shifts = sorted(_shifts(was, now), key=_gravity, reverse=True)
            for kind, changes in comparison.changes.items():
                if of_kind := [shift for shift in shifts if shift.kind == kind]:
                    changes.append(Change(was, now, of_kind))
        elif was and was.level:
            comparison.only_old.append((was, _why_absent(now)))
        elif now and now.level:
            comparison.only_new.append((now, _why_absent(was)))
    for changes in comparison.changes.values():
        changes.sort(key=lambda change: _gravity(change.shifts[0]), reverse=True)
    comparison.versions = sorted(versions)
    comparison.warnings = list(_warnings(comparison))
    return comparison


def _identity(cell: Cell) -> tuple[Any, ...]:
    """A sweep compares only with a sweep of the same range."""
    sweep = table(cell.sweep)
    return (*cell.key, cell.sweep is not None, str(sweep.get("lo")), str(sweep.get("hi")))


def _why_absent(cell: Cell | None) -> str:
    return "not in the file" if cell is None else cell.not_run or "no point was judged"


def _warnings(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    if not comparison.compared:
        yield "No cell ran in both files, so nothing was compared."
    was, now = (run.environment.get("gradharness") for run in (old, new))
    if was != now:
        yield f"gradharness itself changed ({was} to {now}), so its samples or specs may differ."
    was, now = (allowances(run) or "the defaults" for run in (old, new))
    if was != now:
        yield f"The old run was judged with {was}, and the new one with {now}."


def _rank(outcome: str) -> int:
    """How bad an outcome is. A convention is another choice, not a worse one."""
    harmless = outcome in ("flushed", "convention", "unspecified")
    return 0 if harmless else OUTCOMES.index(outcome)


def _gravity(shift: Shift) -> tuple[int, int]:
    return max(_rank(shift.old), _rank(shift.new)), abs(_rank(shift.old) - _rank(shift.new))


def _shifts(old: Cell, new: Cell) -> Iterator[Shift]:
    before, after = _findings(old), _findings(new)
    # A call that failed as a whole hides its regions, so only the whole cells compare.
    whole = any(not finding.inputs for finding in before + after)
    regions: dict[str, tuple[list[Finding], list[Finding]]] = defaultdict(lambda: ([], []))
    for side, findings in enumerate((before, after)):
        for finding in findings:
            regions["" if whole else finding.region][side].append(finding)
    chosen_again = list(_other_choices(old, new))
    yield from chosen_again
    for region, (was, now) in regions.items():
        shift = _shift(region, was, now, exact=new.sweep is not None)
        told = shift and any(
            (other.kind, other.region) == (shift.kind, region.partition(";")[0])
            for other in chosen_again
        )
        if shift and shift.kind == "fixed" and (dropped := set(new.left_out) - set(old.left_out)):
            yield replace(shift, kind="changed", message=f"no longer run: {min(dropped)}")
        elif shift and not told:
            yield shift


def _findings(cell: Cell) -> list[Finding]:
    """With a stand-in for any outcome that was counted but not described."""
    described = {finding.outcome for finding in cell.findings} | {"pass", "flushed", "unspecified"}
    return cell.findings + [
        Finding(outcome, {}, None, None, "", count=count)
        for outcome, count in cell.counts.items()
        if count and outcome not in described
    ]


def _shift(region: str, old: list[Finding], new: list[Finding], exact: bool) -> Shift | None:
    """Random search meets other points on every run, so what only it found decides nothing."""
    before, after = ({finding.outcome: finding for finding in side} for side in (old, new))
    gone = [f for f in old if f.outcome not in after and f.found_by != "search"]
    fresh = [f for f in new if f.outcome not in before]
    came = [f for f in fresh if f.found_by != "search"]
    lost, gained = _worst(gone), _worst(came)
    was, now = _worst(old), _worst(new)

    if any(f.outcome == "unspecified" for f in gone + came):
        return _between("changed", region, was, now) if _badness(lost) + _badness(gained) else None
    certain = _worst([f for f in old if f.found_by != "search"])
    if _badness(gained) > _badness(certain):
        return _between("regressed", region, certain, gained)
    if _fails(gained):
        # A second kind of fault beside the first is new; one that takes its place is not.
        return _between("changed" if _fails(lost) else "regressed", region, lost, gained)
    if exact:
        for outcome in sorted(before.keys() & after.keys(), key=_rank, reverse=True):
            if _rank(outcome) and before[outcome].count != after[outcome].count:
                return _recount(region, before[outcome], after[outcome], lost, now)
    if _badness(lost) > _badness(now):
        return _between("changed" if _fails(now) else "fixed", region, lost, now)
    if any(f.outcome == "convention" for f in gone + came):
        left, right = ([f for f in side if f.outcome == "convention"] for side in (gone, came))
        return _between("convention", region, _worst(left), _worst(right))
    if _fails(lost):
        return _between("changed", region, lost, now)
    if _badness(now) > _badness(was) and now and not allows("safe", now.outcome):
        return _between("unconfirmed", region, was, now)
    return None


def _recount(
    region: str, old: Finding, new: Finding, lost: Finding | None, now: Finding | None
) -> Shift:
    """A sweep counts exactly, so a fault that spreads or shrinks is a change."""
    if _badness(lost) > _badness(now):
        return _between("changed" if _fails(now) else "fixed", region, lost, now)
    kind = "regressed" if new.count > old.count and new is now else "changed"
    return _between(kind, region, old, new, f"{old.count:,} inputs, now {new.count:,}")


def _worst(findings: list[Finding]) -> Finding | None:
    return max(findings, key=lambda f: (_rank(f.outcome), f.outcome != "flushed"), default=None)


def _badness(finding: Finding | None) -> int:
    return _rank(finding.outcome) if finding else 0


def _fails(finding: Finding | None) -> bool:
    return finding is not None and not allows("correct", finding.outcome)


def _between(
    kind: str, region: str, old: Finding | None, new: Finding | None, message: str = ""
) -> Shift:
    """The witness is the worse finding's; the other's answer shows only if at the same point."""
    witness = _worst([finding for finding in (new, old) if finding])
    assert witness is not None
    was, now = (
        f.got if f and (f.inputs, f.entry) == (witness.inputs, witness.entry) else None
        for f in (old, new)
    )
    return Shift(
        kind,
        region,
        old.outcome if old else "pass",
        new.outcome if new else "pass",
        witness.inputs,
        witness.params,
        was,
        now,
        witness.expected,
        message or witness.message,
    )


def _other_choices(old: Cell, new: Cell) -> Iterator[Shift]:
    """Edges where both runs give an admissible answer, but not the same one."""
    before = {_place(answer): answer for answer in old.answers}
    told = set()
    for now in new.answers:
        was = before.get(_place(now))
        if was is None or now.edge in told or was.got == now.got:
            continue
        outcomes = {was.outcome, now.outcome}
        if "convention" in outcomes and outcomes <= {"convention", "pass", "flushed"}:
            if unsigned_zeros(was.got) == unsigned_zeros(now.got) and len(outcomes) == 1:
                continue
            told.add(now.edge)
            region = now.edge if now.edge == "outside" else f"edge:{now.edge}"
            yield Shift(
                "convention",
                region,
                was.outcome,
                now.outcome,
                now.inputs,
                now.params,
                was.got,
                now.got,
                now.expected,
            )


def _place(answer: Answer) -> str:
    return repr((answer.edge, sorted(answer.inputs.items()), sorted(answer.params.items())))
