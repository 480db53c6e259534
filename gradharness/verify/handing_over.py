"""A folder of regression tests, one for each fault that is confirmed here and now."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.files import write_atomically
from gradharness.results.faults.gather import Fault
from gradharness.results.harm import Found, harm
from gradharness.results.model import Results
from gradharness.results.wording import plain, plural
from gradharness.verify.confirm import FAULTS, confirm
from gradharness.verify.regression_tests import regression_test

BEFORE_FILING = (
    "A person must run and read each test, and file it in their own words: "
    "the frameworks take no unchecked report from a tool."
)


def write_tests(results: Results, faults: Sequence[Fault], folder: Path, timeout: float) -> str:
    """It returns what to tell the user. A test's number is its fault's rank."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder}: --tests needs a new or empty folder, or it might undo edits")
    catalogue = Catalogue()
    chosen = {rank: _witness(fault, catalogue) for rank, fault in enumerate(faults, 1)}
    cells = [replace(cell, findings=[found]) for cell, found in filter(None, chosen.values())]
    entries = confirm(cells, catalogue, timeout)
    confirmed = {id(entry.finding) for entry in entries if entry.status == "confirmed"}
    written = 0
    for rank, witness in chosen.items():
        if witness and id(witness[1]) in confirmed:
            name = re.sub(r"\W+", "_", witness[0].op).strip("_")
            text = regression_test(results, faults[rank - 1], *witness)
            write_atomically(folder / witness[0].backend / f"test_{rank:03}_{name}.py", text)
            written += 1
    rest = f"; {len(faults) - written:,} more are not confirmed, or of no framework's own op"
    told = f"wrote {plural(written, 'test')} to {folder}{rest if written < len(faults) else ''}"
    return plain(f"{told}\n{BEFORE_FILING}")


def _witness(fault: Fault, catalogue: Catalogue) -> Found | None:
    own = (fault.cell, fault.witness)
    usable = list(_confirmable(fault, catalogue))
    return own if own in usable else max(usable, key=lambda found: harm(*found), default=None)


def _confirmable(fault: Fault, catalogue: Catalogue) -> Iterator[Found]:
    for cell, finding in fault.found:
        is_native = cell.kind == "native" and plugins.is_ours(cell.backend)
        has_spec = bool(finding.inputs) and not finding.culprit and cell.op in catalogue.names()
        if is_native and finding.outcome in FAULTS and (finding.confirmed or has_spec):
            yield cell, finding
