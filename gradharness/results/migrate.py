"""What older releases stored, brought to today's form as it is read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.results.model import table

if TYPE_CHECKING:
    from gradharness.results.baseline.model import Baseline

# How the comments began that explained the lines of a baseline.
_OLD_KEYS = (
    "# Known findings: CELL OUTCOME",
    "# Known faults: IMPLEMENTATION",
    "# A size is OUTCOME",
)


def migrate_results(document: dict[str, Any]) -> None:
    """A cell once had no kind, and the note of a factorisation did not say what it measures."""
    cells = document.get("cells")
    for cell in cells if isinstance(cells, list) else ():
        if isinstance(cell, dict) and cell.get("impl") == "safe":
            cell.setdefault("kind", "safe")
    for op, note in table(document.get("ops")).items():
        if isinstance(note, dict) and note.get("matrices") and "measures" not in note:
            note["measures"] = _measured_by(op, note.get("summary"))


def _measured_by(op: str, summary: object) -> str:
    """A user's spec may have the name of a built-in one, but hardly its summary."""
    catalogue = Catalogue()
    if op in catalogue.names() and (spec := catalogue.get(op)).summary == summary:
        return spec.measures
    return ""


def is_obsolete(words: Sequence[str]) -> bool:
    """Format 2 of baselines listed the ops that it knew, in order to excuse the others."""
    return len(words) > 3 and words[0] == "recorded" and words[2] in ("ops", "scaled")


def migrate_baseline(baseline: "Baseline", version: int, key: Sequence[str]) -> None:
    """`key` is the comment that explains today's lines. The user's own comments stay.

    An entry that lacks its size or its place keeps that gap, until a run measures it.
    """
    if version >= 3:
        return
    # An older file shows only that the cells with a fault ran.
    faulty = (entry.cell for entry in baseline.entries if not entry.versions)
    baseline.ran = baseline.ran or dict.fromkeys(faulty)
    heading = baseline.heading
    if places := [place for place, text in enumerate(heading) if text.startswith(_OLD_KEYS)]:
        rest = tuple(text for place, text in enumerate(heading) if place not in places)
        baseline.heading = (*rest[: places[0]], *key, *rest[places[0] :])
