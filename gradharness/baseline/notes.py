"""What to tell the user about a baseline."""

from collections.abc import Sequence
from pathlib import Path

from gradharness.baseline.line import write_entry
from gradharness.baseline.model import Entry
from gradharness.baseline.update import Update
from gradharness.baseline.verdict import Verdict
from gradharness.results.model import Finding, Witness

_SHOWN = 10


def baseline_notes(verdicts: Sequence[Verdict], path: Path, strict: bool) -> list[str]:
    known = sum(len(verdict.known) for verdict in verdicts)
    new = sum(len(verdict.failing) for verdict in verdicts)
    advice = "; mend them, or accept them with --update-baseline" if new else ""
    return [f"Baseline {path}: {known} known, {new} new{advice}", *remarks(verdicts, strict)]


def remarks(verdicts: Sequence[Verdict], strict: bool) -> list[str]:
    """What is reported beside the failing and the known findings."""
    searched = [_line(verdict, finding) for verdict in verdicts for finding in verdict.searched]
    unrecorded = [_line(verdict, finding) for verdict in verdicts for finding in verdict.unrecorded]
    gone = [write_entry(entry) for verdict in verdicts for entry in verdict.gone]
    effect = "which fails a strict baseline" if strict else "not failed"
    return [
        *_section("New from random search, not failed", searched),
        *_section("On a device that the baseline never recorded, not failed", unrecorded),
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


def _line(verdict: Verdict, finding: Finding) -> str:
    witness = Witness(finding.inputs, finding.params)
    return write_entry(Entry(verdict.cell.key, finding.outcome, finding.region, witness))


def _section(title: str, lines: list[str]) -> list[str]:
    if not lines:
        return []
    rest = [f"  and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return [f"{title} ({len(lines)}):", *(f"  {line}" for line in lines[:_SHOWN]), *rest]
