"""Whether a run conforms, given the demanded level and perhaps a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gradharness.results.baseline.coverage import terms_of, was_tried
from gradharness.results.baseline.model import Baseline, Entry
from gradharness.results.findings import error_finding
from gradharness.results.growth import Size, size_of, total
from gradharness.results.model import Cell, CellKey, Finding, Results, grouped
from gradharness.results.wording import backend_facts, with_worst_point
from gradharness.results.worsening import Footprint, combined, lapse, shrinking, worsening
from gradharness.vocabulary import allows, demanded_level


@dataclass
class Verdict:
    """One cell's forbidden findings, by what the baseline makes of each."""

    cell: Cell
    demanded: str
    failing: list[Finding] = field(default_factory=list)
    known: list[tuple[Entry, Finding]] = field(default_factory=list)
    searched: list[Finding] = field(default_factory=list)  # new, but only random search met them
    unrecorded: list[Finding] = field(default_factory=list)  # of a device that it lacks
    gone: list[Entry] = field(default_factory=list)  # entries that no longer occur
    grown: list[tuple[Entry, str]] = field(default_factory=list)  # their findings are failing too
    shrunk: list[Entry] = field(default_factory=list)  # much narrower or shallower than recorded
    entries: list[Entry] = field(default_factory=list)  # all that hold for the cell
    lapse: Finding | None = (
        None  # an `error`, also among the failing or the known: it no longer runs
    )

    def fails(self, strict: bool) -> bool:
        return bool(self.failing or (strict and (self.gone or self.shrunk)))


def decide(results: Results, baseline: Baseline | None, level: str | None) -> list[Verdict]:
    entries = baseline.by_cell() if baseline else {}
    ran = baseline.ran if baseline else {}
    verdicts = []
    for cell in results.cells:
        verdict = Verdict(cell, demanded_level(cell.kind, level))
        forbidden = [f for f in cell.findings if not allows(verdict.demanded, f.outcome)]
        if baseline is None:
            verdict.failing = forbidden
        else:
            if cell.key in ran and cell.sweep is None and (why := lapse(cell, ran[cell.key])):
                forbidden.append(error := error_finding(why))
                verdict.lapse = error
            _sort_out(verdict, forbidden, results, entries, baseline)
        verdicts.append(verdict)
    return verdicts


def _sort_out(
    verdict: Verdict,
    forbidden: list[Finding],
    results: Results,
    entries: Mapping[CellKey, list[Entry]],
    baseline: Baseline,
) -> None:
    cell = verdict.cell
    devices = baseline.recorded_devices(cell.backend)
    version = backend_facts(results, cell.backend).get("version", "")

    def in_force(key: CellKey) -> list[Entry]:
        return [entry for entry in entries.get(key, ()) if entry.holds_for(version)]

    def awaits_recording(finding: Finding) -> bool:
        if not devices or cell.device in devices:
            return False
        # Safe ops and users' functions owe the same on every device: only old faults are excused.
        return cell.kind in ("native", "idiom") or any(
            entry.describes(finding)
            for device in devices
            for entry in in_force(cell.key._replace(device=device))
        )

    verdict.entries = own = in_force(cell.key)
    for finding in forbidden:
        if entry := next((entry for entry in own if entry.describes(finding)), None):
            verdict.known.append((entry, finding))
        elif awaits_recording(finding):
            verdict.unrecorded.append(finding)
        elif finding.found_by == "search":
            verdict.searched.append(finding)
        else:
            verdict.failing.append(finding)
    if not cell.level:
        return
    # The search depends on the seed, so it may not decide that an entry still occurs either.
    fixed = [finding for finding in cell.findings if finding.found_by != "search"]
    fixed += [verdict.lapse] if verdict.lapse else []
    verdict.gone = [
        entry
        for entry in own
        if not any(map(entry.describes, fixed)) and was_tried(entry, cell, results)
    ]
    measured = [entry for entry in own if entry.footprint and cell.sweep is None]
    for alike in grouped(measured, lambda entry: (entry.outcome, entry.zone)).values():
        _compare_sizes(verdict, alike, results)


def _compare_sizes(verdict: Verdict, alike: list[Entry], results: Results) -> None:
    """Of the entries of one outcome and zone, which version conditions may keep apart."""
    by_terms = grouped(alike, lambda entry: entry.terms)
    entries = by_terms.get(terms_of(results)) or max(by_terms.values(), key=_recorded_width)
    # A finding that has a line of its own is excused whatever its size.
    single = [entry for entry in verdict.entries if entry.footprint is None]
    findings = [
        finding
        for finding in verdict.cell.findings
        if any(entry.describes(finding) for entry in alike)
        and not any(entry.describes(finding) for entry in single)
    ]
    recorded = _comparable(_recorded(entries), entries[0], verdict.cell, results)
    worse = worsening(recorded, findings)
    if worse and (grown := [f for _, f in verdict.known if f in worse.findings]):
        verdict.grown.append((entries[0], with_worst_point(worse.how, grown, verdict.cell.dtype)))
        verdict.failing += grown
        verdict.known = [pair for pair in verdict.known if pair[1] not in grown]
    elif not worse and shrinking(recorded, findings):
        tried = (entry for entry in entries if was_tried(entry, verdict.cell, results))
        verdict.shrunk += [entry for entry in tried if entry not in verdict.gone]


def _recorded(entries: list[Entry]) -> Footprint:
    """Lines that differ in no condition are two sides of a merge, so they do not add up."""

    def largest(sizes: list[Size]) -> Size:
        return max(sizes, key=lambda size: (size.width, size.digits))

    by_versions = grouped(entries, lambda entry: entry.versions).values()
    sides = ([entry.footprint for entry in own if entry.footprint] for own in by_versions)
    return combined([combined(own, largest) for own in sides], total)


def _recorded_width(entries: list[Entry]) -> int:
    return _recorded(entries).size.width


def _comparable(recorded: Footprint, entry: Entry, cell: Cell, results: Results) -> Footprint:
    """What is left of it, if the run had another grid."""
    is_traced = cell.op in results.ops and not results.ops[cell.op].value
    if is_traced and not entry.is_placed:  # before format 3, an example had a sparser grid
        found = [finding for finding in cell.findings if entry.describes(finding)]
        return Footprint(
            recorded.size._replace(width=max(recorded.size.width, size_of(found).width))
        )
    is_within = (entry.terms, terms_of(results)) == ("", "ordinary")
    return recorded if is_within or entry.terms == terms_of(results) else Footprint(recorded.size)
