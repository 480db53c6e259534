"""Recording a run in a baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gradharness.results.baseline.coverage import is_comparable, terms_of
from gradharness.results.baseline.file import by_line
from gradharness.results.baseline.gathering import gathered
from gradharness.results.baseline.model import NO_WITNESS, Baseline, Entry, Row
from gradharness.results.baseline.ran_line import Ran
from gradharness.results.baseline.regions import write_regions
from gradharness.results.baseline.verdict import Verdict, decide
from gradharness.results.growth import Size
from gradharness.results.model import Cell, CellKey, Finding, Results, Witness, grouped
from gradharness.results.regions import EXTREME_ZONES, zone_of
from gradharness.results.spans import in_decades
from gradharness.results.worsening import Footprint


@dataclass
class Update:
    baseline: Baseline
    added: list[Entry]
    removed: list[Entry]
    lapsed: list[CellKey]  # the cells that are no longer expected to run, or to run whole


@dataclass
class _Edit:
    """What a run does to the entries of one cell, outcome and zone."""

    replaced: list[Entry]
    successors: list[Entry]
    removed: list[Entry]
    added: list[Entry]  # the successors that hold a new finding, or a grown one


def record(
    results: Results, old: Baseline, level: str | None, owners: Mapping[Row, str] = {}
) -> Update:
    """Entries that still occur stay as they are, so that another seed makes no diff."""
    verdicts, terms = decide(results, old, level), terms_of(results)
    edits = [edit for verdict in verdicts for edit in _edits(verdict, terms)]
    added = [entry for edit in edits for entry in edit.added]
    removed = [entry for edit in edits for entry in edit.removed]
    # By identity, as lines may repeat.
    replaced = {id(entry) for edit in edits for entry in edit.replaced}
    gone = set(map(id, removed))
    entries = [entry for entry in old.entries if id(entry) not in replaced]
    entries += [entry for edit in edits for entry in edit.successors]
    left = {entry.fault for entry in entries if id(entry) not in gone and entry.footprint}

    staying, orphans = _without(entries, gone)
    kept = gathered(staying, results.cells)
    lapsed = [verdict.cell.key for verdict in verdicts if verdict.lapse in verdict.failing]
    ran = _ran(old.ran, results, lapsed)
    # Nor does it make one to name the owner of entries that have none, if its name is a real one.
    is_changed = bool(edits) or ran != old.ran
    claims = {r: x for r, x in owners.items() if is_changed or "@" in x or r in old.owners}
    rows = {cell[:3] for cell in (*ran, *(entry.cell for entry in kept))}
    claims = {row: owner for row, owner in (old.owners | claims).items() if row in rows}
    devices = {backend: set(names) for backend, names in old.devices.items()}
    for cell in (cell for cell in results.cells if cell.level):
        devices.setdefault(cell.backend, set()).add(cell.device)
    baseline = Baseline(kept, devices, old.heading, orphans + old.closing, claims, ran)
    # A fault that is mended in some cells keeps its line, and so its reason.
    removed = [entry for entry in removed if not entry.footprint or entry.fault not in left]
    touched = {entry.fault for entry in added if entry.footprint}
    added = [entry for entry in added if entry.footprint is None]
    added += [entry for entry in kept if entry.footprint and entry.fault in touched]
    return Update(baseline, added, removed, lapsed)


def _ran(old: Ran, results: Results, lapsed: list[CellKey]) -> Ran:
    ran, is_narrowed = {k: n for k, n in old.items() if k not in lapsed}, bool(terms_of(results))
    for cell in (cell for cell in results.cells if cell.level and cell.sweep is None):
        # A narrower run need not meet the parts that a cell leaves out.
        known = (ran.get(cell.key) or 0) if is_narrowed else 0
        ran[cell.key] = max(len(cell.left_out), known)
    return ran


def _without(entries: list[Entry], gone: set[int]) -> tuple[list[Entry], tuple[str, ...]]:
    """The comments of a removed entry pass to the next one; those of the last are returned."""
    kept: list[Entry] = []
    orphans: tuple[str, ...] = ()
    for entry in (entry for line in by_line(entries) for entry in line):
        orphans += entry.comments
        if id(entry) not in gone:
            kept.append(replace(entry, comments=orphans))
            orphans = ()
    return kept, orphans


def _edits(verdict: Verdict, terms: str) -> Iterator[_Edit]:
    news = [
        f for f in verdict.failing + verdict.searched + verdict.unrecorded if f != verdict.lapse
    ]
    yield from _single_edits(verdict, [finding for finding in news if finding.width is None])

    def is_own(entry: Entry) -> bool:
        return is_comparable(entry, terms) if entry.footprint else entry.region != "all"

    measured = [finding for finding in verdict.cell.findings if finding.width is not None]
    entries = grouped(filter(is_own, verdict.entries), lambda entry: (entry.outcome, entry.zone))
    for key, findings in grouped(measured, lambda f: (f.outcome, zone_of(f.region))).items():
        own = entries.get(key, [])
        met = [entry for entry in own if any(map(entry.describes, findings))]
        new = [finding for finding in findings if finding in news]
        is_resized = any(entry in verdict.shrunk or entry in verdict.gone for entry in met)
        if new or is_resized or not all(entry.is_placed for entry in met):
            replaced = met + [e for e in own if e.footprint and e not in met + verdict.gone]
            yield _measure_again(verdict.cell, replaced, findings, new, terms)


def _single_edits(verdict: Verdict, news: list[Finding]) -> Iterator[_Edit]:
    """Entries that are gone, and findings that have no size on the grid, such as a sweep's."""
    # A crash that the search caused has no witness, so no later run would meet it.
    lasting = [finding for finding in news if finding.inputs or finding.found_by != "search"]
    if added := [Entry.of(verdict.cell.key, finding) for finding in lasting]:
        yield _Edit([], added, [], added)
    for entry in verdict.gone:
        # Its witness is mended, but the search may have met the fault elsewhere in the region.
        moved = next(filter(entry.describes, verdict.cell.findings), None)
        if moved is None:
            yield _Edit([], [], [entry], [])
        elif moved.width is None:
            successor = replace(entry, witness=Witness(moved.inputs, moved.params))
            yield _Edit([entry], [successor], [], [])


def _measure_again(
    cell: Cell, old: list[Entry], findings: list[Finding], new: list[Finding], terms: str
) -> _Edit:
    """One entry for each version condition, with the reasons and comments of its forerunners."""

    def versions_of(finding: Finding) -> str | None:
        described = (entry.versions for entry in old if entry.describes(finding))
        return next(described, "" if finding in new else None)

    edit = _Edit([], [], [], [])
    for versions, own in grouped(findings, versions_of).items():
        if versions is None:
            continue
        forerunners = [entry for entry in old if entry.versions == versions]
        successor = Entry(
            cell.key,
            own[0].outcome,
            write_regions(finding.region for finding in own),
            NO_WITNESS,
            versions,
            "; ".join(dict.fromkeys(entry.reason for entry in forerunners if entry.reason)),
            tuple(text for entry in forerunners for text in entry.comments),
            _as_written(cell, own),
            next((entry.terms for entry in forerunners if entry.footprint), terms),
        )
        edit.replaced += forerunners
        edit.successors.append(successor)
        edit.added += [successor] if any(finding in new for finding in own) else []
    return edit


def _as_written(cell: Cell, findings: list[Finding]) -> Footprint:
    """A catalogue has thousands of overflows, whose exact places would double its file."""
    found = Footprint.of(findings)
    (width, depth, _), spans = found.size, found.spans
    if cell.kind != "user" and zone_of(findings[0].region) in EXTREME_ZONES:
        is_of_one_number = [type(x) for x in findings[0].inputs.values()] == [str]
        spans = {name: (in_decades(own),) for name, own in spans.items() if is_of_one_number}
    parts = {region: Size(size.width) for region, size in found.parts.items()}
    return Footprint(Size(width, None if depth is None else round(depth, 2)), parts, spans)
