"""The certificates that the repository keeps."""

from itertools import product
from pathlib import Path

from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.results.io import read_results
from gradharness.sweep.request import Sweep, checked
from gradharness.vocabulary import allows

KEPT = sorted((Path(__file__).resolve().parents[2] / "reports" / "sweeps").glob("*.json"))


def test_each_covers_a_whole_dtype_and_meets_the_bar_for_safe_ops():
    cells = [cell for path in KEPT for cell in read_results(path).cells if not cell.not_run]
    assert cells
    for cell in cells:
        assert sum(cell.counts.values()) + cell.sweep["nans"] == 2 ** FORMATS[cell.dtype].bits
        assert all(allows("safe", outcome) for outcome in cell.counts), cell.key.id
        assert cell.counts.get("unspecified", 0) <= 2, cell.key.id  # the infinities


def test_they_cover_what_the_docs_promise():
    cells = [cell for path in KEPT for cell in read_results(path).cells]
    swept = {(cell.op, cell.backend, cell.dtype) for cell in cells if cell.sweep}
    every_op, halves = list(checked(Sweep(Options()))[1]), ("float16", "bfloat16")
    lacking = {cell.op for cell in cells if cell.not_run == f"warp has no safe {cell.op}"}
    assert swept >= {
        *product(every_op, ("torch", "jax"), halves),
        *product(set(every_op) - lacking, ("warp",), halves),
        *product(("acos", "asin", "sinc", "sqrt", "entr"), ("torch", "jax", "warp"), ("float32",)),
    }
