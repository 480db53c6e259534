"""A cell's verdict in the terms of a test runner."""

from dataclasses import dataclass
from typing import Literal

from gradharness.baseline.verdict import Verdict
from gradharness.gate.baseline_notes import growths, remarks
from gradharness.results.wording import blamed, describe, undecided


@dataclass(frozen=True)
class Case:
    status: Literal["passed", "failed", "expected failure", "skipped"]
    headline: str = ""  # one line
    details: str = ""
    remarks: str = ""  # what the baseline reports without failing


def case_of(verdict: Verdict, strict: bool) -> Case:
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
        return Case("failed", f"not {verdict.demanded}: {found}", "\n".join(details), noted)
    if verdict.fails(strict):
        return Case("failed", "baseline entries no longer occur as recorded", noted)
    if not cell.level:
        return Case("skipped", f"not run: {why_not_judged(verdict)}")
    reasons = [entry.reason or f"{found.outcome} {found.region}" for entry, found in verdict.known]
    if verdict.unrecorded:
        reasons.append(f"the baseline never recorded {cell.device}, or this op or mode")
    if reasons:
        return Case("expected failure", "; ".join(dict.fromkeys(reasons)), remarks=noted)
    return Case("passed", remarks=noted)


def why_not_judged(verdict: Verdict) -> str:
    cell = verdict.cell
    if cell.not_run:
        return cell.not_run
    if not cell.counts.get("unspecified"):
        return "no input was left to try"
    advice = next((f"; {finding.message}" for finding in cell.findings if finding.message), "")
    return f"every point is unspecified{advice}"
