"""Sorting and summing up cells, the same way on every page."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from gradharness import plugins
from gradharness.floats import FORMATS
from gradharness.report.folder import slug
from gradharness.results.conditions import allowances_of
from gradharness.results.diff.shifts import Shift
from gradharness.results.model import Cell, Finding, Results, grouped, table
from gradharness.results.wording import numbers
from gradharness.vocabulary import DEVICES, KINDS, LEVELS, MODES, ordered

_MOST_NAMED = 4


def backends_of(cells: Iterable[Cell]) -> list[str]:
    return ordered((cell.backend for cell in cells), plugins.names())


def implementations_of(cells: Iterable[Cell]) -> list[str]:
    """Their names: native ones first, idioms last."""
    kinds = {cell.impl: cell.kind for cell in cells}
    order = ordered(kinds.values(), KINDS)
    return sorted(kinds, key=lambda name: (order.index(kinds[name]), name != kinds[name], name))


def worst_level(cells: Iterable[Cell]) -> str | None:
    return max((cell.level for cell in cells if cell.level), key=LEVELS.index, default=None)


def swept_range(cell: Cell) -> str:
    sweep = table(cell.sweep)
    lo, hi = (numbers(str(sweep.get(end, "?")), cell.dtype) for end in ("lo", "hi"))
    return f"every {cell.dtype}" + ("" if sweep.get("whole") is True else f" from {lo} to {hi}")


def reason_not_run(cells: Iterable[Cell]) -> str:
    return next((cell.not_run for cell in cells if cell.not_run), "no point was judged")


def conditions(results: Results, cells: list[Cell]) -> list[tuple[str, str]]:
    """Who was judged with options that narrow or loosen the judging, and with which."""
    rows = {cell.key[:3]: cell for cell in cells}.values()
    by_options = grouped(rows, lambda cell: allowances_of(results, cell))
    if len(by_options) == 1:
        return [("These results were", options) for options in by_options if options]
    return [(_who(own), options) for options, own in by_options.items() if options]


def _who(cells: list[Cell]) -> str:
    names = list(dict.fromkeys(cell.impl for cell in cells if cell.kind == "user"))
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    listed = ", ".join(names[:_MOST_NAMED]) + more
    if any(cell.kind != "user" for cell in cells):
        return f"The ops, and the checks of {listed}, were" if names else "The ops were"
    return f"The checks of {listed} were" if names[1:] else f"The check of {listed} was"


def op_page(op: str) -> str:
    return f"ops/{slug(op)}.html"


def link(cell: Cell, finding: Finding | None = None) -> str:
    """From the site's root to a cell or finding. assets/findings.js reads the fragment."""
    return _link(cell, path_to(cell, finding) if finding else [])


def path_to(cell: Cell, finding: Finding) -> list[str]:
    """Findings on whole arrays can share an outcome and a region, and are then numbered."""
    path = [finding.outcome, finding.region]
    alike = [id(f) for f in cell.findings if [f.outcome, f.region] == path]
    return [*path, str(alike.index(id(finding)))] if id(finding) in alike[1:] else path


def link_to_shift(cell: Cell, shift: Shift) -> str:
    """To what the region holds now."""
    _, outcome = shift.in_region
    return _link(cell, [outcome, shift.region] if shift.region and cell.level else [])


def _link(cell: Cell, finding: list[str]) -> str:
    query = {"dtype": cell.dtype, "mode": cell.mode, "device": cell.device, "impl": cell.impl}
    query["compiled"] = "yes" if cell.compiled else "no"
    parts = [cell.backend, cell.impl, *finding]
    fragment = "/".join(quote(part, safe="", errors="replace") for part in parts)
    return f"{op_page(cell.op)}?{urlencode(query, errors='replace')}#{fragment}"


def choices(cells: list[Cell]) -> dict[str, list[str]]:
    """What the filters offer."""
    return {
        "dtype": ordered((cell.dtype for cell in cells), list(FORMATS)),
        "mode": ordered((cell.mode for cell in cells), MODES),
        "device": ordered((cell.device for cell in cells), DEVICES),
        "kind": ordered((cell.kind for cell in cells), KINDS),
        "compiled": ordered(("yes" if cell.compiled else "no" for cell in cells), ("no", "yes")),
        "backend": backends_of(cells),
    }
