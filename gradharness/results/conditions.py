"""The options under which each implementation was judged, in results merged from several runs.

`options` holds those of the catalogue's ops. Each checked function may have its own, which a merge
keeps in `options["checks"]`, by the function's name.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradharness.errors import UsageError
from gradharness.results.model import Cell, Results, table
from gradharness.results.wording import allowances

_FLAGS = {
    "where": "--where",
    "sizes": "--sizes",
    "rtol": "--rtol",
    "atol": "--atol",
    "params": "--param",
}
_DEFAULTS: tuple[object, ...] = ("0.0", {}, 0, "all")
_CATALOGUE = ""


def is_audited(cell: Cell) -> bool:
    return cell.kind == "native" and cell.impl in ("opinfo", "audit")


def _subject(cell: Cell) -> str:
    if is_audited(cell):
        return f"the audit of {cell.backend}"
    return "-".join(cell.key[:3]) if cell.kind == "user" else _CATALOGUE


def options_of(results: Results, cell: Cell) -> dict[str, Any]:
    own = table(results.options.get("checks")).get(_subject(cell))
    return own if isinstance(own, dict) else results.options


def allowances_of(results: Results, cell: Cell) -> str:
    return allowances(replace(results, options=options_of(results, cell)))


def merged_options(runs: Sequence[Results]) -> dict[str, Any]:
    """The cells of one subject must share their allowances, or one's would hide the other's."""
    by_subject: dict[str, dict[str, Any]] = {}
    for run in runs:
        sampled = {_subject(cell): cell for cell in run.cells if not cell.sweep}
        for subject, cell in sampled.items():
            own = options_of(run, cell)
            _refuse_other_allowances(by_subject.setdefault(subject, own), own, subject)
    first, *others = [*by_subject.values()] or [runs[0].options]
    if all(options == first for options in others):
        return first
    return by_subject.pop(_CATALOGUE, {}) | {"checks": by_subject}


def _refuse_other_allowances(one: dict[str, Any], other: dict[str, Any], subject: str) -> None:
    for name, flag in _FLAGS.items():
        first, second = (None if x.get(name) in _DEFAULTS else x.get(name) for x in (one, other))
        if first != second:
            whose = f" of {subject!r}" if subject else ""
            raise UsageError(
                f"the results{whose} differ in {flag} ({first!r}, {second!r}); report them apart"
            )
