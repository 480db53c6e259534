"""Our own baselines may excuse a safe op only where the bar for safe ops ends."""

from pathlib import Path

import pytest

from gradharness.baseline.file import read_baseline
from gradharness.results.numbers import from_numbers

BASELINES = Path(__file__).parents[2] / "reports/baselines"
# Short of the bar, as docs/benchmark.md says: on an edge in one entry, another's Hessian overflows.
ALSO_ON_AN_EDGE = ("cdist", "norm_p")


@pytest.mark.parametrize("name", ["torch", "jax", "warp", "compiled"])
def test_a_safe_op_falls_short_only_in_a_hessian_at_extreme_sizes(name):
    entries = read_baseline(BASELINES / f"{name}.txt").entries
    assert any(entry.cell.impl == "native" for entry in entries)
    for entry in (entry for entry in entries if entry.cell.impl == "safe"):
        sizes = [abs(x) for arg in entry.witness.inputs.values() for x in from_numbers(arg) if x]
        is_extreme = any(not 1e-6 <= size <= 1e6 for size in sizes)
        assert entry.cell.mode == "second", entry
        assert not entry.region.startswith("edge:") or entry.cell.op in ALSO_ON_AN_EDGE, entry
        assert is_extreme or entry.cell.dtype in ("float16", "bfloat16"), entry
        assert entry.reason, entry
