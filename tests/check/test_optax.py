"""Two faults of the real optax package, found by sampling alone."""

import json
import math

import pytest

import gradharness
from gradharness.cli.app import run_app

optax = pytest.importorskip("optax")


def test_huber_loss_loses_a_small_slope_beside_a_large_delta(capsys):
    command = "check optax:huber_loss --spec huber --param delta=1e5 --dtype float32 --mode reverse"
    assert run_app([*command.split(), "--device", "cpu", "--json"]) == 1
    (cell,) = json.loads(capsys.readouterr().out)["cells"]
    (finding,) = (
        finding
        for finding in cell["findings"]
        if finding["outcome"] == "wrong"
        and float(finding["inputs"]["x"]) > 0
        and float(finding["extent"]["x"][0]) <= 1e-3 <= float(finding["extent"]["x"][1])
    )
    # Within delta the loss is x²/2, so its slope is x.
    assert float(finding["expected"]) == float(finding["inputs"]["x"])
    # Adding and subtracting 1e5 leaves whole multiples of its ULP, so at 1e-3 nothing.
    assert float(finding["got"]) == round(float(finding["expected"]) * 2**7) / 2**7


def test_safe_norm_has_no_slope_at_a_tiny_vector():
    options = {"dtype": "float32", "mode": "reverse", "device": "cpu"}
    (cell,) = gradharness.check(lambda v: optax.safe_norm(v, 0.0), "norm", **options).cells
    (finding,) = (f for f in cell.findings if (f.outcome, f.region) == ("wrong", "tiny"))
    least, greatest = map(float, finding.extent["v"])
    assert least <= 1e-20 <= greatest
    v = [float(x) for x in finding.inputs["v"]]
    assert [float(x) for x in finding.expected] == pytest.approx([x / math.hypot(*v) for x in v])
    assert [float(x) for x in finding.got] == [0] * len(v)
