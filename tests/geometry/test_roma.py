"""The real roma package: one fault in a Hessian, and nothing wrong with its gradients."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradharness

roma = pytest.importorskip("roma")


@pytest.mark.slow
def test_the_command_finds_the_nan_in_the_hessian_at_the_identity():
    command = "check roma:rotvec_to_unitquat --spec rotvec_to_quat --dtype float64 --mode second"
    options = ["--where", "norm(v) < 1e-100", "--examples", "0", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "gradharness", *command.split(), *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    (cell,) = json.loads(done.stdout)["cells"]
    found = [f for f in cell["findings"] if f["region"] == "edge:identity"]
    (finding,) = [f for f in found if f["outcome"] == "nonfinite"]
    assert np.array(finding["inputs"]["v"], float).tolist() == [0, 0, 0]
    assert np.isnan(np.array(finding["got"], float)).any()


@pytest.mark.parametrize(
    ("function", "spec", "where"),
    [
        ("rotvec_to_unitquat", "rotvec_to_quat", "norm(v) <= pi"),
        ("unitquat_to_rotvec", "quat_to_rotvec", None),
    ],
)
def test_its_gradients_raise_no_alarm_up_to_a_half_turn(function, spec, where):
    results = gradharness.assert_conforms(getattr(roma, function), spec, where=where, examples=0)
    assert len(results.cells) == 4
    assert all(sum(cell.counts.values()) > 100 for cell in results.cells)
    assert not any("unspecified" in cell.counts for cell in results.cells)
