"""The certificates that the repository keeps."""

from pathlib import Path

from gradharness.floats import FORMATS
from gradharness.results.io import read_results
from gradharness.vocabulary import allows

KEPT = sorted((Path(__file__).resolve().parents[2] / "reports" / "sweeps").glob("*.json"))


def test_each_covers_a_whole_dtype_and_meets_the_bar_for_safe_ops():
    cells = [cell for path in KEPT for cell in read_results(path).cells if not cell.not_run]
    assert cells
    for cell in cells:
        assert sum(cell.counts.values()) + cell.sweep["nans"] == 2 ** FORMATS[cell.dtype].bits
        assert all(allows("safe", outcome) for outcome in cell.counts), cell.key.id
        assert cell.counts.get("unspecified", 0) <= 2, cell.key.id  # the infinities
