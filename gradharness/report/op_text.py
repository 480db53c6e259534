"""The parts of an op's page that do not depend on its filters."""

from dataclasses import dataclass

from markupsafe import Markup

from gradharness.diff.wording import numbers, table, tidy, version_of
from gradharness.report.cells import swept_range
from gradharness.report.mathml import application, derivative, symbol, typeset
from gradharness.results.model import Cell, EdgeNote, ImplementationNote, OpNote, Results
from gradharness.vocabulary import OUTCOMES

_OUTSIDE = EdgeNote(
    name="outside",
    at="",
    kind="outside the domain",
    why="The op has no value here, and a number would hide the mistake.",
    args=[],
    admissible="NaN",
)


@dataclass
class Certificate:
    cell: Cell
    version: str
    inputs: str
    range: str
    counts: list[tuple[str, int]]
    max_ulp: str
    worst_at: str
    by_mpmath: str
    method: str


def formulas(note: OpNote) -> dict[str, list[Markup]]:
    """Under their labels."""
    parts = {
        "Value": [typeset(note.value, application("f", note.args))],
        "Gradient": [typeset(text, derivative(name)) for name, text in note.gradient.items()],
        "Where": [typeset(text, symbol(name)) for name, text in note.define.items()],
        "Domain": [typeset(note.domain)] if note.domain else [],
    }
    return {label: lines for label, lines in parts.items() if lines}


def edges(note: OpNote | None, cells: list[Cell]) -> list[EdgeNote]:
    """Those of the spec, then any other at which a cell answered."""
    declared = note.edges if note else []
    others = {answer.edge for cell in cells for answer in cell.answers} - {e.name for e in declared}
    return declared + [
        _OUTSIDE if name == "outside" else EdgeNote(name, "", "", "", [], "")
        for name in sorted(others, key=lambda name: (name == "outside", name))
    ]


def safe_import(note: ImplementationNote) -> str:
    if "gradharness.safe" in note.preamble + note.source:
        return f"from gradharness.safe.{note.backend} import {note.op}"
    return f"{note.preamble.strip()}\n{note.source}".strip()


def certificate(results: Results, cell: Cell) -> Certificate:
    sweep = table(cell.sweep)
    return Certificate(
        cell,
        version_of(results, cell),
        _count(sweep.get("inputs")),
        swept_range(cell),
        [(word, cell.counts[word]) for word in OUTCOMES if cell.counts.get(word)],
        _rough(cell.max_ulp),
        numbers(str(sweep.get("worst_ulp_at") or ""), cell.dtype),
        _count(sweep.get("by_mpmath")),
        str(sweep.get("method") or ""),
    )


def _count(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "?"


def _rough(text: str | None) -> str:
    try:
        return tidy(f"{float(text or ''):.3g}")
    except ValueError:
        return ""
