"""A safe op may fall short only where the native op does too."""

from dataclasses import replace

import pytest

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
