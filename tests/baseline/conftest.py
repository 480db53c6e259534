"""Results made by hand, so that baselines are tested without a framework."""

import pytest

from gradharness.results.baseline.file import parse
from gradharness.results.model import Cell, Finding, OpNote, Results
from gradharness.vocabulary import level_of


class Make:
    @staticmethod
    def finding(outcome, region, x="0.5", **fields):
        return Finding(outcome, {"x": x}, "7.0", "1.0", "print(7.0)", region, **fields)

    @staticmethod
    def cell(*findings, op="abs", backend="jax", kind="native", device="cpu", not_run=None):
        counts = {} if not_run else {"pass": 9} | {finding.outcome: 1 for finding in findings}
        key = (op, backend, kind, device, "float32", "reverse", False)
        return Cell(*key, level_of(counts), not_run, counts, list(findings), kind)

    @staticmethod
    def results(*cells, version="0.10.2", **options):
        backend = {"version": version, "devices": {"cpu": "CPU"}}
        environment = {"backends": {cell.backend: backend for cell in cells}}
        ops = {cell.op: OpNote(["x"], f"{cell.op}(x)") for cell in cells}
        return Results(0, environment, list(cells), options, ops)

    @staticmethod
    def text(*lines):
        return "\n".join(["gradharness baseline 1", "recorded jax cpu", *lines, "end of baseline"])

    def baseline(self, *lines):
        return parse(self.text(*lines))


@pytest.fixture
def make():
    return Make()
