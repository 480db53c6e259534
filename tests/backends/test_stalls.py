"""Inputs at which a native op would run for minutes are left out, and the cell says so."""

from dataclasses import replace

import pytest

from gradharness.backends import registry
from gradharness.backends.base import Stall
from gradharness.options import Options
from gradharness.results.model import CellKey
from gradharness.run.runner import Job, Runner


def judged(function, stall):
    request = Options(ops=("tanh",), examples=0)
    runner = Runner(Job(request), registry.load("torch"), None)
    native = runner.implementations["tanh", "native"]
    runner.implementations["tanh", "native"] = replace(native, function=function, stall=stall)
    (cell,) = runner.run([CellKey("tanh", "torch", "native", "cpu", "float32", "value", False)])
    return cell


def test_they_are_neither_run_nor_counted_and_other_faults_still_show():
    torch, seen = pytest.importorskip("torch"), []

    def wrong_when_positive(x):
        seen.append(x.min().item())
        return torch.where(x > 0, 2 * x.tanh(), x.tanh())

    cell = judged(wrong_when_positive, Stall(lambda x: x < -1, "it is slow"))
    assert min(seen) == -1
    assert cell.left_out == ["some points: it is slow"]
    assert cell.level == "failing"
    whole = judged(wrong_when_positive, None)
    assert cell.counts["wrong"] == whole.counts["wrong"]
    assert 0 < cell.counts["pass"] < whole.counts["pass"]
    assert cell.counts.keys() == whole.counts.keys()
