"""Traced results from the command line: reproducers, baselines, JUnit, `diff` and the report."""

from xml.etree import ElementTree

import pytest

LOSSES = """\
import torch

CENTRE = torch.tensor([0.5, -2.0])


class Distance(torch.nn.Module):
    def forward(self, x):
        return ((x - CENTRE) ** 2).sum().sqrt()


distance = Distance()
"""
CHECK = "gradharness check losses.py:distance --like 3,4 --dtype float32 --mode reverse"


@pytest.mark.slow
def test_a_traced_check_is_gated_compared_and_published(folder):
    folder.write("losses.py", LOSSES)
    known = "--baseline known.txt"
    results = folder.results(f"{CHECK} {known} --update-baseline --out old --junit j.xml")
    (finding,) = (f for f in results["cells"][0]["findings"] if f["outcome"] == "nonfinite")
    assert finding["inputs"] == {"x": ["0.5", "-2.0"]}
    assert (finding["culprit"]["op"], finding["culprit"]["line"]) == ("sqrt", 8)
    assert folder.reproduce(finding) == (["nan", "nan"], ["nan", "nan"])
    assert "nonfinite" in folder.read("known.txt")
    assert ElementTree.parse(folder.path / "j.xml").find(".//testcase") is not None

    folder.write(
        "losses.py", LOSSES.replace("((x - CENTRE) ** 2).sum().sqrt()", "(x - CENTRE).norm()")
    )
    folder.run(f"{CHECK} {known} --out new")
    assert "regressed" in folder.run("gradharness diff new/results.json old/results.json", 1).stdout
    folder.run("gradharness report old --out report")
    pages = "".join(page.read_text() for page in (folder.path / "report").rglob("*.html"))
    assert "losses.py:8" in pages
