"""Faults that lie between the points of the grid."""

import pytest

import gradharness

torch = pytest.importorskip("torch")


def with_peak(centre, width):
    """sin, plus 0.01 / (1 + ((x - centre) / width)²): wrong only within 10 widths of the centre."""
    return lambda x: torch.sin(x) + 0.01 / (1 + ((x - centre) / width) ** 2)


def value_cell(function, **options):
    (cell,) = gradharness.check(function, "sin", dtype="float32", mode="value", **options).cells
    return cell


@pytest.mark.parametrize("centre", [0.7312, 1.2345, -2.6181, 4.4321])
def test_target_climbs_a_slope_of_error_to_a_fault_that_the_grid_misses(centre):
    peaked = with_peak(centre, abs(centre) * 3e-4)
    assert value_cell(peaked, examples=0).level == "safe"
    (fault,) = [f for f in value_cell(peaked).findings if f.outcome == "wrong"]
    assert fault.found_by == "search"
    assert float(fault.inputs["x"]) == pytest.approx(centre, rel=3e-3)
    assert f"{float(fault.inputs['x']):.7g}" == f"{float(fault.inputs['x']):.4g}"


def test_a_warm_run_repeats_the_findings_of_a_cold_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path))
    cold, warm = (value_cell(with_peak(1.2345, 4e-4)) for _ in range(2))
    assert cold.level == "failing"
    assert (cold.counts, cold.findings) == (warm.counts, warm.findings)


def test_what_only_the_search_finds_does_not_fail_under_a_baseline(tmp_path):
    options = {"dtype": "float32", "mode": "value", "baseline": tmp_path / "known.txt"}
    peaked = with_peak(1.2345, 4e-4)
    gradharness.check(peaked, "sin", examples=0, update_baseline=True, **options)
    assert gradharness.assert_conforms(peaked, "sin", **options).cells[0].level == "failing"
