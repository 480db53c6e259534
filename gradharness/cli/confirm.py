"""`gradharness confirm`."""

import json
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradharness.cli import options as o
from gradharness.errors import UsageError, choose
from gradharness.options import DEFAULT_TIMEOUT
from gradharness.results.wording import describe, heading, plain

if TYPE_CHECKING:
    from gradharness.verify.confirm import Confirmation


def command(
    results: Annotated[list[Path], typer.Argument(help="Results files, or folders of them.")],
    backends: o.Backends = None,
    ops: o.Ops = None,
    specs: o.SpecPaths = None,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
    as_json: o.AsJson = False,
) -> None:
    """Confirm each wrong and nonfinite witness of a native op, by its reproducer and by Arb.

    This runs the Python code in the results files: give it only files that you trust.
    """
    if not find_spec("flint"):
        raise UsageError("confirm needs Arb: pip install 'gradharness[arb]'")
    if not timeout > 0:
        raise UsageError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    from gradharness.cli.progress import progress_bar
    from gradharness.results.sources import read_sources
    from gradharness.spec.catalogue import Catalogue
    from gradharness.verify.confirm import confirm

    catalogue, cells = Catalogue(specs or ()), read_sources(results).cells
    for field, names in (
        ("backend", backends),
        ("op", [catalogue.get(op).name for op in ops or ()]),
    ):
        present = {getattr(cell, field) for cell in cells}
        if chosen := [choose(field, name, sorted(present)) for name in names or ()]:
            cells = [cell for cell in cells if getattr(cell, field) in chosen]
    with progress_bar() as progress:
        entries = confirm(cells, catalogue, timeout, progress)
    print(json.dumps(_document(entries)) if as_json else plain("\n".join(_lines(entries))))
    raise typer.Exit(1 if any(entry.objection for entry in entries) else 0)


def _document(entries: list["Confirmation"]) -> dict[str, Any]:
    counts = Counter(entry.status for entry in entries)
    witnesses = [
        {
            "cell": entry.cell.key.id,
            **{k: getattr(entry.finding, k) for k in ("outcome", "region", "inputs", "params")},
            "status": entry.status,
            "reason": entry.objection or entry.skipped,
        }
        for entry in entries
    ]
    totals = {status: counts[status] for status in ("confirmed", "unconfirmed", "skipped")}
    return totals | {"witnesses": witnesses}


def _lines(entries: list["Confirmation"]) -> list[str]:
    if not entries:
        return ["nothing to confirm: no native op has a wrong or nonfinite finding"]
    lines = []
    for entry in (entry for entry in entries if entry.objection):
        lines += [
            heading(entry.cell),
            f"  {describe(entry.cell, entry.finding)}",
            f"  not confirmed: {entry.objection}",
        ]
    skipped = Counter(entry.skipped for entry in entries if entry.status == "skipped")
    lines += [f"{count} skipped: {reason}" for reason, count in skipped.items()]
    confirmed = sum(entry.status == "confirmed" for entry in entries)
    return [*lines, f"{confirmed} of {len(entries)} witnesses confirmed by reproducer and by Arb"]
