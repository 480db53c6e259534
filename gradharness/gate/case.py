"""A cell's verdict in the terms of a test runner, and as JUnit XML."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from gradharness.baseline.verdict import Verdict
from gradharness.gate.summary import remarks
from gradharness.results.wording import UNWRITABLE, describe


@dataclass(frozen=True)
class Case:
    status: Literal["passed", "failed", "expected failure", "skipped"]
    headline: str = ""  # one line
    details: str = ""
    remarks: str = ""  # what the baseline reports without failing


def case_of(verdict: Verdict, strict: bool) -> Case:
    cell = verdict.cell
    noted = "\n".join(remarks([verdict], strict))
    if verdict.failing:
        found = ", ".join(f"{f.outcome} {f.region}".strip() for f in verdict.failing)
        details = [describe(cell, finding) for finding in verdict.failing]
        if script := verdict.failing[0].reproducer:
            details.append(f"\nTo reproduce the first:\n\n{script}")
        return Case("failed", f"not {verdict.demanded}: {found}", "\n".join(details), noted)
    if verdict.fails(strict):
        return Case("failed", "baseline entries no longer occur", noted)
    if not cell.level:
        return Case("skipped", f"not run: {why_not_judged(verdict)}")
    reasons = [entry.reason or f"{entry.outcome} {entry.region}" for entry, _ in verdict.known]
    if verdict.unrecorded:
        reasons.append(f"the baseline never recorded {cell.device}")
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


def junit_xml(verdicts: Sequence[Verdict], strict: bool) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name="gradharness", tests=str(len(verdicts)), errors="0")
    for verdict in verdicts:
        cell, case = verdict.cell, case_of(verdict, strict)
        test = _add(suite, "testcase", classname=f"gradharness.{cell.backend}", name=cell.key.id)
        if case.status == "failed":
            _add(test, "failure", case.details, message=case.headline)
        elif case.status == "skipped":
            _add(test, "skipped", message=case.headline)
        elif case.status == "expected failure":
            _add(test, "skipped", type="expected failure", message=case.headline)
        if case.remarks:
            _add(test, "system-out", case.remarks)
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **attributes: str
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {k: _legal(v) for k, v in attributes.items()})
    element.text = _legal(text) or None
    return element


def _legal(text: str) -> str:
    return UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)
