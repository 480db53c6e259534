"""What to tell the user about a baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gradharness.baseline.line import write_entry
from gradharness.baseline.model import Entry, Row
from gradharness.baseline.update import Update
from gradharness.baseline.verdict import Verdict

_MAX_ENTRIES = 10


def baseline_notes(verdicts: Sequence[Verdict], path: Path, strict: bool) -> list[str]:
    known = sum(len(verdict.known) for verdict in verdicts)
    new = sum(len(verdict.failing) for verdict in verdicts)
    advice = "; mend them, or accept them with --update-baseline" if new else ""
    return [f"Baseline {path}: {known} known, {new} new{advice}", *remarks(verdicts, strict)]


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
    effect = "which fails a strict baseline" if strict else "not failed"
    return [
        *_section("New from random search, not failed", searched),
        *_section(
            "Of a device, op or mode that the baseline never recorded, not failed", unrecorded
        ),
        *_section(f"No longer occurring, {effect}", gone),
    ]


def update_notes(update: Update, path: Path) -> list[str]:
    # A reason is the user's own work, so none goes without being shown.
    explained = [f"  removed {write_entry(entry)}" for entry in update.removed if entry.reason]
    return [
        f"Baseline {path}: {len(update.added)} added, {len(update.removed)} removed, "
        f"{len(update.baseline.entries)} in all",
        *explained,
    ]


def _section(title: str, entries: list[Entry]) -> list[str]:
    lines = [f"  {write_entry(entry)}" for entry in entries[:_MAX_ENTRIES]]
    rest = [f"  and {len(entries) - _MAX_ENTRIES} more"] if len(entries) > _MAX_ENTRIES else []
    return [f"{title} ({len(entries)}):", *lines, *rest] if entries else []
