"""Recording a run in a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gradharness.baseline.file import in_order
from gradharness.baseline.later import later_kinds
from gradharness.baseline.model import Baseline, Entry, Row
from gradharness.baseline.verdict import decide
from gradharness.results.model import Results, Witness


@dataclass
class Update:
    baseline: Baseline
    added: list[Entry]
    removed: list[Entry]


def record(
    results: Results, old: Baseline, level: str | None, owners: Mapping[Row, str] = {}
) -> Update:
    """Entries that still occur stay as they are, so that another seed makes no diff."""
    devices = {backend: set(names) for backend, names in old.devices.items()}
    later = {key: set(ops) for key, ops in old.later.items()}
    added: list[Entry] = []
    successors: dict[int, Entry | None] = {}  # by the old entry's identity, as lines may repeat
    for verdict in decide(results, old, level):
        cell = verdict.cell
        if cell.level:
            devices.setdefault(cell.backend, set()).add(cell.device)
            for kind in later_kinds(cell):
                later.setdefault((cell.backend, kind), set()).add(cell.op)
        for finding in verdict.failing + verdict.searched + verdict.unrecorded:
            # A crash that the search caused has no witness, so no later run would meet it.
            if finding.inputs or finding.found_by != "search":
                added.append(Entry.of(cell.key, finding))
        for entry in verdict.gone:
            # Its witness is mended, but the search may have met the fault elsewhere in the region.
            moved = next(filter(entry.describes, cell.findings), None)
            witness = Witness(moved.inputs, moved.params) if moved else None
            successors[id(entry)] = replace(entry, witness=witness) if witness else None

    kept, removed = [], []
    orphans: tuple[str, ...] = ()  # the comments of removed entries pass to the next one
    for entry in in_order(old.entries + added):
        if successor := successors.get(id(entry), entry):
            kept.append(replace(successor, comments=orphans + entry.comments))
            orphans = ()
        else:
            removed.append(entry)
            orphans += entry.comments
    # Nor does it make one to name the owner of entries that have none, if its name is a real one.
    claims = {
        row: owner
        for row, owner in owners.items()
        if added or removed or "@" in owner or row in old.owners
    }
    rows = {entry.cell[:3] for entry in kept}
    claims = {row: owner for row, owner in (old.owners | claims).items() if row in rows}
    baseline = Baseline(kept, devices, old.heading, orphans + old.closing, claims, later)
    return Update(baseline, added, removed)
