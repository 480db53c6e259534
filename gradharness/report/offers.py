"""What a page offers each backend's user in place of the native op or an idiom."""

from dataclasses import dataclass

from gradharness.dropin.table import paths_of
from gradharness.report.cells import backends_of
from gradharness.results.model import Cell, ImplementationNote


@dataclass
class Offer:
    backend: str
    line: str  # the import
    replaces: str  # the native function, if it is a drop-in; a safe op has its own defaults
    caution: str


def offers(op: str, cells: list[Cell], notes: list[ImplementationNote]) -> list[Offer]:
    """The drop-in where there is one, and else the safe op."""
    safe = {note.backend: note for note in notes if note.kind == "safe"}
    found = []
    for backend in backends_of(cell for cell in cells if cell.kind != "user"):
        caution = safe[backend].mend if backend in safe else ""
        if paths := paths_of(op, backend):
            module, _, name = paths[0].rpartition(".")
            line = f"from gradharness.dropin.{module} import {name}"
            found.append(Offer(backend, line, paths[0], caution))
        elif backend in safe:
            found.append(Offer(backend, safe_import(safe[backend]), "", caution))
    return found


def safe_import(note: ImplementationNote) -> str:
    if "gradharness.safe" in note.preamble + note.source:
        return f"from gradharness.safe.{note.backend} import {note.op}"
    return f"{note.preamble.strip()}\n{note.source}".strip()
