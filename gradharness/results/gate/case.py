"""A cell's verdict in the terms of a test runner."""

from dataclasses import dataclass, replace
from typing import Literal

from gradharness.results.baseline.verdict import Verdict
from gradharness.results.gate.baseline_notes import growths, remarks
from gradharness.results.not_run import is_of_a_gradient, judged_a_gradient, why_not_judged
from gradharness.results.wording import blamed, describe, undecided


@dataclass(frozen=True)
class Case:
    status: Literal["passed", "failed", "expected failure", "skipped"]
    headline: str = ""  # one line
    details: str = ""
    remarks: str = ""  # what the baseline reports without failing
    has_gradient: bool | None = None  # whether one was judged, if the cell asks for one


def case_of(verdict: Verdict, strict: bool) -> Case:
    has_gradient = judged_a_gradient(verdict.cell) if is_of_a_gradient(verdict.cell) else None
    return replace(_case_of(verdict, strict), has_gradient=has_gradient)


def _case_of(verdict: Verdict, strict: bool) -> Case:
    cell = verdict.cell
    doubts = [undecided(cell)] if cell.level and cell.counts.get("unspecified") else []
    noted = "\n".join([*remarks([verdict], strict), *doubts])
    if verdict.failing:
        found = ", ".join(f"{f.outcome} {f.region}".strip() for f in verdict.failing)
        details = [
            "\n  ".join([describe(cell, finding), *blamed(finding, cell.dtype)])
            for finding in verdict.failing
        ]
        details += growths([verdict])
        if script := verdict.failing[0].reproducer:
            details.append(f"\nTo reproduce the first:\n\n{script}")
        headline = verdict.lapse.message if verdict.lapse else f"not {verdict.demanded}: {found}"
        return Case("failed", headline, "\n".join(details), noted)
    if verdict.fails(strict):
        return Case("failed", "baseline entries no longer occur as recorded", noted)
    if not cell.level:
        return Case("skipped", f"not run: {why_not_judged(cell)}")
    reasons = [entry.reason or f"{found.outcome} {found.region}" for entry, found in verdict.known]
    if verdict.unrecorded:
        reasons.append(f"the baseline never recorded {cell.device}")
    if reasons:
        return Case("expected failure", "; ".join(dict.fromkeys(reasons)), remarks=noted)
    return Case("passed", remarks=noted)
