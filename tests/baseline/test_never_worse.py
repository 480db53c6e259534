"""A safe op may fall short only where the native op does too."""

from dataclasses import replace

import pytest

import gradharness
from gradharness.verify.never_worse import breaches


@pytest.mark.parametrize(
    ("native", "points"),
    [
        ([], [3]),
        ([("wrong", "+huge", 9)], [3]),
        ([("imprecise", "+tiny", 9)], [3]),
        ([("wrong", "+tiny", 1), ("lost", "+tiny", 1)], [1]),
        ([("hazard", "+tiny", 3)], []),
        ([("error", "all", 900)], []),
    ],
)
def test_a_breach_is_a_surplus_of_faults_in_a_region(make, native, points):
    def cell(kind, findings):
        found = [replace(make.finding(word, region), count=n) for word, region, n in findings]
        return replace(make.cell(*found), impl=kind, kind=kind)

    cells = [cell("native", native), cell("safe", [("nonfinite", "+tiny", 3)])]
    assert [breach.points for breach in breaches(cells)] == points


@pytest.mark.parametrize(("ours", "theirs", "points"), [(3, 0, []), (1, 0, [1]), (0, 1, [3])])
def test_points_whose_truth_overflows_count_for_neither(make, ours, theirs, points):
    def cell(kind, count, overflows):
        found = replace(make.finding("nonfinite", "+tiny"), count=count, overflows=overflows)
        return replace(make.cell(found), impl=kind, kind=kind)

    cells = [cell("native", 1, theirs), cell("safe", 3, ours)]
    assert [breach.points for breach in breaches(cells)] == points


def test_a_finding_counts_the_points_whose_truth_overflows():
    torch = pytest.importorskip("torch")
    options = {"dtype": "float32", "mode": "value", "examples": 0}
    (cell,) = gradharness.check(lambda x: torch.exp(x) * torch.nan, "exp", **options).cells
    found = {f.region: f for f in cell.findings if f.outcome == "nonfinite"}
    # exp overflows float32 from 88.7.
    assert found["+huge"].overflows == found["+huge"].count
    assert 0 < found["+medium"].overflows < found["+medium"].count
    assert found["-huge"].overflows == 0
