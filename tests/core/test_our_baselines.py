"""Our own baselines may excuse a safe op only where the bar for safe ops ends."""

from pathlib import Path

import pytest

from gradharness.results.baseline.file import read_baseline

BASELINES = Path(__file__).parents[2] / "reports/baselines"
# Short of the bar, as docs/benchmark.md says: on an edge in one entry, another's Hessian overflows.
ALSO_ON_AN_EDGE = ("cdist", "norm_p")


@pytest.mark.parametrize("name", ["torch", "jax", "warp", "compiled"])
def test_a_safe_op_falls_short_only_in_a_hessian_at_extreme_sizes(name):
    entries = read_baseline(BASELINES / f"{name}.txt").entries
    assert any(entry.cell.impl == "native" for entry in entries)
    for entry in (entry for entry in entries if entry.cell.impl == "safe"):
        is_extreme = entry.zone != "ordinary" or ".mixed" in entry.region
        assert entry.cell.mode == "second", entry
        assert not entry.region.startswith("edge:") or entry.cell.op in ALSO_ON_AN_EDGE, entry
        assert is_extreme or entry.cell.dtype in ("float16", "bfloat16"), entry
        assert entry.reason, entry


def test_together_they_are_short_enough_to_read():
    assert sum(len(path.read_text().splitlines()) for path in BASELINES.glob("*.txt")) <= 2000
