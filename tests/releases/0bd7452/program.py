"""Uses each public name of this release. It ran against the release, and must never be edited."""

import json
import subprocess
import sys
import unittest

import numpy as np
import torch
from functions import scaled_gap, softplus
from hypothesis import given, settings

import gradharness
from gradharness import strategies
from gradharness.backends.base import Backend, Call, Implementation, NotRun
from gradharness.safe import torch as safe


def command(line, status):
    done = subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


assert gradharness.__version__

results = gradharness.assert_conforms(
    scaled_gap,
    "scaled_gap.toml",
    backend="torch",
    dtype=["float32"],
    mode=("value", "reverse"),
    device="cpu",
    compiled=False,
    level="strict",
    seed=1,
    examples=4,
    params={"gain": 2},
    where="all(abs(v) < 1e30) and abs(level) < 1e30",
    rtol=0,
    atol=0,
    out="out",
    junit="junit.xml",
)
assert [(cell.op, cell.level) for cell in results.cells] == [("scaled_gap", "strict")] * 2

known = {"dtype": torch.float32, "examples": 0, "params": {"beta": 1}, "baseline": "baseline.txt"}
results = gradharness.check(softplus, "softplus", **known)
finding = results.cells[1].findings[0]
assert (results.cells[1].level, finding.outcome) == ("failing", "nonfinite")
assert float(finding.inputs["x"]) > 88 and finding.got == "nan" and "torch" in finding.reproducer
gradharness.assert_conforms(softplus, "softplus", strict_baseline=True, **known)

try:
    gradharness.check(softplus, "no_such_op")
except gradharness.UsageError as error:
    assert isinstance(error, ValueError)
else:
    raise AssertionError("an unknown op was accepted")


@settings(max_examples=3, deadline=None, database=None)
@given(
    strategies.points("hardshrink", "float16", params={"lambd": 0.3}),
    strategies.batches("scaled_gap.toml", dtype="float64", size=4, length=2),
)
def strategies_keep_their_shapes(point, batch):
    assert point["x"].dtype == np.float16
    assert (batch["v"].shape, batch["level"].shape) == ((4, 2), (4,))


strategies_keep_their_shapes()

zero = torch.zeros(1, 3, requires_grad=True)
safe.norm(zero, dim=-1, keepdim=True).sum().backward()
assert zero.grad.tolist() == [[0, 0, 0]]


class Values(Backend):
    name = "values"

    def version(self):
        return "1"

    def implementations(self):
        return [Implementation("sqrt", np.sqrt, source="np.sqrt", preamble="import numpy as np")]

    def evaluate(self, call):
        if call.mode != "value":
            raise NotRun("values only")
        return {"plain": call.implementation.function(*call.args.values())[:, None]}

    def reproducer(self, call, way, output, row):
        return ""


call = Call(Values().implementations()[0], "value", "float32", {"x": np.float32([4])}, {}, ())
assert Values().evaluate(call)["plain"].tolist() == [[2]]

norm = {"backend": "torch", "op": "norm", "impl": "native", "dtype": "float32", "mode": "reverse"}


class Cells(gradharness.ConformanceCase, device="cpu", examples=0, baseline="baseline.txt", **norm):
    pass


outcome = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromTestCase(Cells).run(outcome)
assert (outcome.testsRun, len(outcome.expectedFailures), outcome.failures) == (1, 1, [])

flags = " ".join(f"--{name} {value}" for name, value in norm.items()) + " --device cpu"
run = json.loads(command(f"gradharness run {flags} --examples 0 --jobs 1 --json", 1))
assert (run["cells"][0]["level"], run["ops"]["norm"]["vectors"]) == ("failing", ["v"])
assert "1 xfailed" in command(
    "pytest -p no:cacheprovider -p gradharness.pytest_plugin --pyargs gradharness.suite "
    + flags.replace("--", "--gradharness-")
    + " --gradharness-examples 0 --gradharness-baseline baseline.txt",
    0,
)
explained = json.loads(command("gradharness explain norm 0,0 --backend torch --json", 0))
assert (explained["edge"], explained["place"]) == ("zero", "edge:zero")
assert json.loads(command("gradharness diff run.json run.json --json", 0))["compared"] == 2
assert json.loads(command("gradharness specs show scaled_gap.toml --json", 0))["aliases"] == ["gap"]
command("gradharness report run.json sweep.json --previous run.json --out site", 0)
