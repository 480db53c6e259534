"""Idioms: what people write by hand, and where it broke."""

from collections import Counter
from typing import Any

from gradharness.floats import FORMATS
from gradharness.report.cells import backends_of, worst_level
from gradharness.report.folder import slug
from gradharness.report.offers import safe_import
from gradharness.report.search import calls_in, squashed, words_in
from gradharness.results.harm import Found, harm
from gradharness.results.model import Cell, ImplementationNote, OpNote, Results, grouped
from gradharness.vocabulary import MODES, allows, ordered

_BREAKS_SHOWN = 2


def traps(results: Results) -> list[dict[str, Any]]:
    """Each idiom that ran, with its attempt on each backend. Levels are by dtype, in one mode."""
    notes = {(note.op, note.backend, note.impl): note for note in results.implementations}
    safe = grouped((c for c in results.cells if c.kind == "safe"), lambda c: (c.op, c.backend))
    idioms = grouped((c for c in results.cells if c.kind == "idiom"), lambda c: (c.op, c.impl))
    found = []
    for (op, name), cells in sorted(idioms.items()):
        modes = {cell.mode for cell in cells if cell.level}
        if not modes:
            continue
        mode = ordered(modes, ("reverse", *MODES))[0]
        own = {backend: notes.get((op, backend, name)) for backend in backends_of(cells)}
        reasons = Counter(note.why for note in own.values() if note)
        why = max(reasons, key=reasons.__getitem__, default="")
        attempts = {}
        for backend, note in own.items():
            tried = [cell for cell in cells if cell.backend == backend]
            mended = safe.get((op, backend), [])
            safe_note = notes.get((op, backend, mended[0].impl)) if mended else None
            mend = note.mend if note else ""
            is_redundant = safe_note and mend == f"Use gradharness.safe.{backend}.{op}."
            attempts[backend] = {
                "code": _code(note),
                "why": note.why if note and note.why != why else "",
                "mend": "" if is_redundant else mend,
                "levels": _levels(tried, mode),
                "breaks": _breaks(tried),
                "safe_import": safe_import(safe_note)
                if safe_note and (is_redundant or not mend)
                else "",
                "safe_levels": _levels(mended, mode),
            }
        found.append(
            {
                "op": op,
                "name": name.removeprefix("idiom").lstrip("."),
                "anchor": f"{slug(op)}.{slug(name)}",
                "mode": mode,
                "why": why,
                "attempts": attempts,
                "calls": sorted({call for note in own.values() if note for call in calls_in(note)}),
            }
        )
    return found


def related(op: str, every: list[dict[str, Any]], ops: dict[str, OpNote]) -> list[dict[str, Any]]:
    """The traps of other ops that call this one, or whose op's summary speaks of it."""
    names = {squashed(name) for name in (op, *(ops[op].aliases if op in ops else ()))}

    def mentions(trap: dict[str, Any]) -> list[str]:
        summary = ops[trap["op"]].summary if trap["op"] in ops else ""
        return [*trap["calls"], *squashed(words_in(summary)).split()]

    return [trap for trap in every if trap["op"] != op and names.intersection(mentions(trap))]


def _code(note: ImplementationNote | None) -> str:
    """The idiom itself, without the imports that its reproducer needs."""
    if note is None:
        return ""
    lines = [x for x in note.preamble.splitlines() if not x.startswith(("import ", "from "))]
    definition = "\n".join(lines).strip()
    if definition and note.source.isidentifier():
        return definition
    return f"{definition}\n{note.source}".strip()


def _levels(cells: list[Cell], mode: str) -> dict[str, tuple[str | None, Cell]]:
    by_dtype = grouped((cell for cell in cells if cell.mode == mode), lambda cell: cell.dtype)
    levels = {}
    for dtype in ordered(by_dtype, list(FORMATS)):
        level = worst_level(by_dtype[dtype])
        levels[dtype] = level, next(cell for cell in by_dtype[dtype] if cell.level == level)
    return levels


def _breaks(cells: list[Cell]) -> list[Found]:
    """The weightiest finding of each outcome that would poison a run."""
    faults = [(c, f) for c in cells for f in c.findings if not allows("safe", f.outcome)]
    by_outcome = grouped(faults, lambda found: found[1].outcome)
    best = [max(found, key=lambda each: harm(*each)) for found in by_outcome.values()]
    best.sort(key=lambda found: (found[0].mode == "reverse", harm(*found)), reverse=True)
    return best[:_BREAKS_SHOWN]
