"""One cell of two runs, region by region."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gradharness.results.diff.at_a_point import outcome_at
from gradharness.results.findings import error_finding, is_fault
from gradharness.results.growth import deepest_of
from gradharness.results.model import Answer, Cell, Finding, Numbers, grouped
from gradharness.results.regions import zone_of
from gradharness.results.wording import unsigned_zeros, with_worst_point
from gradharness.results.worsening import Footprint, shrinking, worsening
from gradharness.vocabulary import OUTCOMES, allows


@dataclass(frozen=True)
class Shift:
    """What became of one region of a cell."""

    kind: str
    region: str
    old: str  # the outcome at the witness, or `not recorded`
    new: str
    witness: Finding | Answer  # its point, and what is expected there
    was: Numbers | None = None  # None where that run kept no answer at the witness
    now: Numbers | None = None
    message: str = ""
    points: int = 1  # how many share the witness's finding
    outcomes: tuple[str, str] | None = None  # of the region, where `old` and `new` are the point's

    @property
    def in_region(self) -> tuple[str, str]:
        return self.outcomes or (self.old, self.new)


def _rank(outcome: str) -> int:
    """How bad an outcome is. A convention is another choice, not a worse one."""
    harmless = outcome in ("flushed", "convention", "unspecified")
    return 0 if harmless else OUTCOMES.index(outcome)


def gravity(shift: Shift) -> tuple[int, int, int]:
    old, new = map(_rank, shift.in_region)
    return max(old, new), abs(old - new), shift.points


def lapsed(new: Cell, why: str) -> Shift:
    """A cell that no longer runs, or no longer whole."""
    now = "partly run" if new.level else "not run"
    return Shift(
        "regressed", "all", "run", now, error_finding(why), message=why, outcomes=("pass", "error")
    )


def shifts_of(old: Cell, new: Cell) -> Iterator[Shift]:
    shifts = list(_by_region(old, new))
    told = {shift.region for shift in shifts if shift.kind == "regressed"}
    if new.sweep is None:
        shifts += (shift for shift in _by_zone(old, new) if shift.region not in told)
    for shift in shifts:
        there = [finding for finding in new.findings if finding.region == shift.region]
        yield replace(shift, message=with_worst_point(shift.message, there, new.dtype))


def _by_zone(old: Cell, new: Cell) -> Iterator[Shift]:
    """The faults that both runs have, measured as a baseline measures them."""
    before, after = (grouped(cell.findings, lambda f: zone_of(f.region)) for cell in (old, new))
    for zone in sorted(before.keys() & after.keys()):
        for outcome in sorted({f.outcome for f in after[zone] if is_fault(f.outcome)}, key=_rank):
            if shift := _resized(outcome, before[zone], after[zone]):
                there = (
                    [f for f in side[zone] if f.region == shift.region] for side in (before, after)
                )
                yield _at_its_witness(shift, *there)


def _resized(outcome: str, old: list[Finding], new: list[Finding]) -> Shift | None:
    """One outcome in one zone. What became of a whole region has been told already."""
    was, now = ([finding for finding in side if finding.outcome == outcome] for side in (old, new))
    as_bad = [finding for finding in old if _badness(finding) >= _rank(outcome)]
    now = [finding for finding in now if finding.region in {f.region for f in as_bad}]
    if not was or not now or all(finding.found_by == "search" for finding in was):
        return None
    if any(finding.width is None for finding in as_bad):  # as in a sweep, or in older results
        now = [replace(finding, width=None, depth=None) for finding in now]
    if worse := worsening(Footprint.of(was), now, Footprint.of(as_bad)):
        witness = deepest_of(worse.findings)
        return replace(_between("regressed", witness.region, witness, witness, worse.how), was=None)
    was = [finding for finding in was if finding.region in {f.region for f in now}]
    is_measured = all(finding.width is not None for finding in (*was, *now))
    how = shrinking(Footprint.of(was), now) if is_measured else None
    if was and (how or worsening(Footprint.of(now), [replace(f, width=None) for f in was])):
        witness = deepest_of(was)
        how = how or f"narrowed to {deepest_of(now).affects}"
        return replace(_between("changed", witness.region, witness, witness, how), now=None)
    return None


def _by_region(old: Cell, new: Cell) -> Iterator[Shift]:
    before, after = _findings(old), _findings(new)
    # A call that failed as a whole hides its regions, so only the whole cells compare.
    whole = _is_blind(before) != _is_blind(after)
    regions: dict[str, tuple[list[Finding], list[Finding]]] = defaultdict(lambda: ([], []))
    for side, findings in enumerate((before, after)):
        for finding in findings:
            regions["" if whole else finding.region][side].append(finding)
    chosen_again = list(_other_choices(old, new))
    yield from chosen_again
    for region, (was, now) in regions.items():
        shift = _shift(region, was, now, exact=new.sweep is not None)
        if shift and not whole:
            shift = _at_its_witness(shift, was, now)
        told = shift and any(
            (other.kind, other.region) == (shift.kind, region.partition(";")[0])
            for other in chosen_again
        )
        if shift and shift.kind == "fixed" and (dropped := set(new.left_out) - set(old.left_out)):
            yield replace(shift, kind="changed", message=f"no longer run: {min(dropped)}")
        elif shift and not told:
            yield shift


def _at_its_witness(shift: Shift, old: list[Finding], new: list[Finding]) -> Shift:
    """What a region's worst outcome is says little of one point in it."""
    witness = shift.witness
    if not isinstance(witness, Finding) or not witness.inputs:
        return shift
    before, after = outcome_at(witness, old), outcome_at(witness, new)
    return replace(shift, old=before, new=after, outcomes=(shift.old, shift.new))


def _voids_its_cell(finding: Finding) -> bool:
    return finding.outcome == "error" and finding.region in ("", "all")


def _is_blind(findings: list[Finding]) -> bool:
    return any(f.found_by != "search" and (_voids_its_cell(f) or not f.inputs) for f in findings)


def _findings(cell: Cell) -> list[Finding]:
    """With a stand-in for any outcome that was counted but not described."""
    described = {finding.outcome for finding in cell.findings} | {"pass", "flushed", "unspecified"}
    # Off the grid, a baseline's witness is a point that the other run may never have tried.
    findings = [replace(f, found_by="search") if f.width == 0 else f for f in cell.findings]
    return findings + [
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
    if _badness(lost) > _badness(now):
        return _between("changed" if _fails(now) else "fixed", region, lost, now)
    for outcome in sorted(before.keys() & after.keys() if exact else (), key=_rank, reverse=True):
        if shift := _recounted(region, before[outcome], after[outcome], old):
            return shift
    if any(f.outcome == "convention" for f in gone + came):
        left, right = ([f for f in side if f.outcome == "convention"] for side in (gone, came))
        return _between("convention", region, _worst(left), _worst(right))
    if _fails(lost):
        return _between("changed", region, lost, now)
    if _badness(now) > _badness(was) and now and not allows("safe", now.outcome):
        return _between("unconfirmed", region, was, now)
    return None


def _recounted(region: str, was: Finding, now: Finding, old: list[Finding]) -> Shift | None:
    """The same outcome at more or fewer inputs of a sweep, whose counts are exact."""
    if not _rank(was.outcome) or was.region != now.region or was.count == now.count:
        return None
    spread = now.count > sum(f.count for f in old if _badness(f) >= _badness(now))
    counts = f"{was.count:,} inputs, now {now.count:,}"
    return replace(
        _between("regressed" if spread else "changed", region, now, now, counts), was=None
    )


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
    before, after = (finding.outcome if finding else "pass" for finding in (old, new))
    message = message or witness.message
    return Shift(kind, region, before, after, witness, was, now, message, witness.count)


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
            yield Shift("convention", region, was.outcome, now.outcome, now, was.got, now.got)


def _place(answer: Answer) -> str:
    return repr((answer.edge, sorted(answer.inputs.items()), sorted(answer.params.items())))
