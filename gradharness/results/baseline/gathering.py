"""Giving the entries of one fault the same regions and reason, so that they share a line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gradharness.results.baseline.file import by_line
from gradharness.results.baseline.model import NO_WITNESS, Entry
from gradharness.results.baseline.regions import write_regions
from gradharness.results.harm import harm
from gradharness.results.model import Cell, CellKey, Witness, grouped


def gathered(entries: list[Entry], cells: Sequence[Cell]) -> list[Entry]:
    """In the file's order. The cells offer witnesses."""
    by_key = {cell.key: cell for cell in cells}
    result = [entry for entry in entries if entry.footprint is None]
    for own in grouped(_with_regions_joined(entries), lambda e: (e.fault, e.region)).values():
        reasons = (part for entry in own if entry.reason for part in entry.reason.split("; "))
        reason = "; ".join(dict.fromkeys(reasons))
        comments = tuple(text for entry in own for text in entry.comments)
        # Both sides of a merge may have a line, and the last stands for the cell.
        own = list({(entry.cell, entry.outcome): entry for entry in own}.values())
        leader, witness = _witness(own, by_key)
        for entry in own:
            shared = replace(entry, reason=reason, witness=NO_WITNESS, comments=())
            is_leader = entry is leader
            result.append(
                replace(shared, witness=witness, comments=comments) if is_leader else shared
            )
    return [entry for line in by_line(result) for entry in line]


def _with_regions_joined(entries: list[Entry]) -> Iterator[Entry]:
    """An older entry holds in every region of its line, so that line must not gain any."""
    measured = (entry for entry in entries if entry.footprint)
    for own in grouped(measured, lambda e: (e.fault, e.is_placed or e.region)).values():
        regions = write_regions(region for entry in own for region in entry.regions)
        yield from (replace(entry, region=regions) for entry in own)


def _witness(entries: list[Entry], cells: Mapping[CellKey, Cell]) -> tuple[Entry, Witness]:
    """The one that it has, while its entry stands; else that of the likeliest finding."""
    for entry in entries:
        if entry.witness.inputs:
            return entry, entry.witness
    candidates = [
        (entry, cells[entry.cell], finding)
        for entry in entries
        if entry.cell in cells
        for finding in cells[entry.cell].findings
        if entry.describes(finding)
    ]
    if not candidates:
        return entries[0], NO_WITNESS
    entry, _, finding = max(candidates, key=lambda each: (bool(each[2].width), harm(*each[1:])))
    return entry, Witness(finding.inputs, finding.params)
