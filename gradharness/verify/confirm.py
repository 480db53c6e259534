"""Confirming the faults that results lay at a framework's door."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gradharness import plugins
from gradharness.errors import UsageError
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.floats import format_named
from gradharness.options import Options
from gradharness.results.faults.baselines import RTOL
from gradharness.results.model import Cell, CellKey, Finding
from gradharness.results.numbers import from_numbers
from gradharness.results.wording import describe, heading
from gradharness.run.executor import Executor
from gradharness.verify.rerun import Script, rerun
from gradharness.verify.second_opinion import CannotTell, objection

FAULTS = ("wrong", "nonfinite")


@dataclass
class Confirmation:
    cell: Cell
    finding: Finding
    objection: str | None = None  # why it is not confirmed
    skipped: str | None = None  # why one of the two checks could not be made

    @property
    def status(self) -> str:
        return "unconfirmed" if self.objection else "skipped" if self.skipped else "confirmed"


def confirm(
    cells: Sequence[Cell],
    catalogue: Catalogue,
    timeout: float,
    progress: Callable[[int, int, CellKey], None] | None = None,
) -> list[Confirmation]:
    """Each `wrong` and `nonfinite` witness of a native op, by Arb and by running its reproducer."""
    groups: dict[tuple[str, str], list[Confirmation]] = defaultdict(list)
    for cell in cells:
        faults = [f for f in cell.findings if f.outcome in FAULTS and cell.kind == "native"]
        # A traced op has no spec for Arb. On whole arrays, differences have taken its place.
        for finding in (f for f in faults if f.confirmed or not (f.culprit or f.recipe)):
            if not finding.confirmed:
                catalogue.get(cell.op)  # an unknown op is refused before anything runs
            groups[cell.backend, cell.device].append(Confirmation(cell, finding))
    done: list[Confirmation] = []
    for (backend, device), group in groups.items():
        absent = _why_absent(backend, device)
        reruns = [None] * len(group) if absent else rerun(list(map(_script, group)), timeout)
        for entry, fault in zip(group, reruns, strict=True):
            cell, entry.skipped = entry.cell, absent
            try:
                entry.objection = fault or _objection(catalogue, cell, entry.finding)
            except CannotTell as reason:
                entry.skipped = absent or str(reason)
            done.append(entry)
            if progress:
                progress(len(done), sum(map(len, groups.values())), cell.key)
    return done


def _objection(catalogue: Catalogue, cell: Cell, finding: Finding) -> str | None:
    if finding.confirmed:
        return None
    return objection(catalogue.get(cell.op), format_named(cell.dtype), cell.mode, finding)


def _why_absent(backend: str, device: str) -> str | None:
    if backend not in plugins.names() or not plugins.installed(backend):
        return f"{backend} is not installed, so Arb alone checked them"
    if device != "cpu":
        try:
            with Executor(Options(backends=(backend,), devices=(device,))) as executor:
                executor.plan()
        except UsageError:
            return f"{backend} has no {device} device here, so Arb alone checked them"
    return None


def _script(entry: Confirmation) -> Script:
    cell, finding = entry.cell, entry.finding
    kernel = (cell.key, finding.way, [len(x) for x in map(from_numbers, finding.inputs.values())])
    name = "reproducer_" + hashlib.sha256(repr(kernel).encode()).hexdigest()[:12]
    return Script(
        finding.reproducer, from_numbers(finding.got or []), name, RTOL * finding.confirmed
    )


def as_document(entries: list[Confirmation]) -> dict[str, Any]:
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


def as_lines(entries: list[Confirmation]) -> list[str]:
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
