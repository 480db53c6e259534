"""What to tell the user about a baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gradharness.results.baseline.file import by_line, write_line
from gradharness.results.baseline.model import Entry, Row
from gradharness.results.baseline.update import Update
from gradharness.results.baseline.verdict import Verdict

_MAX_ENTRIES = 10


def baseline_notes(verdicts: Sequence[Verdict], path: Path, strict: bool) -> list[str]:
    known = sum(len(verdict.known) for verdict in verdicts)
    new = sum(len(verdict.failing) for verdict in verdicts)
    advice = "; mend them, or accept them with --update-baseline" if new else ""
    return [
        f"Baseline {path}: {known} known, {new} new{advice}",
        *_section("Known, but grown or moved", growths(verdicts)),
        *remarks(verdicts, strict),
    ]


def growths(verdicts: Sequence[Verdict]) -> list[str]:
    return [
        f"{entry.cell.id} {entry.outcome} {entry.zone} is {how}"
        for verdict in verdicts
        for entry, how in verdict.grown
    ]


def namesake_notes(claims: Mapping[Row, str], owners: Mapping[Row, str]) -> list[str]:
    """Why a function that was moved, or a lambda that was edited, has lost its entries."""
    plain = [row._replace(impl=row.impl.rpartition(".")[0]) for row in claims if row not in owners]
    return [
        f"The entries of {'-'.join(row)} are those of {owners[row]}. If this is that function, "
        f"delete their line 'recorded ... for', or pass name={row.impl!r}"
        for row in plain
        if row in owners
    ]


def remarks(verdicts: Sequence[Verdict], strict: bool) -> list[str]:
    """What is reported beside the failing and the known findings."""
    searched = [Entry.of(v.cell.key, finding) for v in verdicts for finding in v.searched]
    unrecorded = [Entry.of(v.cell.key, finding) for v in verdicts for finding in v.unrecorded]
    gone = [entry for verdict in verdicts for entry in verdict.gone]
    shrunk = [entry for verdict in verdicts for entry in verdict.shrunk]
    effect = "which fails a strict baseline" if strict else "not failed"
    return [
        *_section("New from random search, not failed", _lines(searched)),
        *_section("Of a device that the baseline never recorded, not failed", _lines(unrecorded)),
        *_section(f"No longer occurring, {effect}", _lines(gone)),
        *_section(f"Much narrower or shallower than recorded, {effect}", _lines(shrunk)),
    ]


def update_notes(update: Update, path: Path) -> list[str]:
    # A reason is the user's own work, so none goes without being shown.
    explained = _lines([entry for entry in update.removed if entry.reason])
    added, removed, whole = (
        len(by_line(entries)) for entries in (update.added, update.removed, update.baseline.entries)
    )
    return [
        f"Baseline {path}: {added} added, {removed} removed, {whole} in all",
        *(f"  removed {line}" for line in explained),
        *_section("No longer expected to run as before", [key.id for key in update.lapsed]),
    ]


def _lines(entries: list[Entry]) -> list[str]:
    return [write_line(line) for line in by_line(entries)]


def _section(title: str, lines: list[str]) -> list[str]:
    shown = [f"  {line}" for line in lines[:_MAX_ENTRIES]]
    rest = [f"  and {len(lines) - _MAX_ENTRIES} more"] if len(lines) > _MAX_ENTRIES else []
    return [f"{title} ({len(lines)}):", *shown, *rest] if lines else []
