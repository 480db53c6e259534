"""Verdicts as JUnit XML, with a test case for each cell."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gradharness.errors import UsageError
from gradharness.results.baseline.verdict import Verdict
from gradharness.results.gate.case import case_of
from gradharness.results.wording import UNWRITABLE

_START = 4096  # bytes, which hold the root of any such file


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


def refuse_other_file(path: Path) -> None:
    """An earlier report, or an empty file, may be replaced."""
    if path.exists():
        with path.open("rb") as file:
            start = file.read(_START)
        if start.strip() and b"<testsuite" not in start:
            raise UsageError(
                f"{path}: not JUnit XML, so it is not overwritten; choose another name"
            )


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **attributes: str
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {k: _legal(v) for k, v in attributes.items()})
    element.text = _legal(text) or None
    return element


def _legal(text: str) -> str:
    return UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)
