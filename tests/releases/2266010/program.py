"""What this release recorded still passes, and still fails on a new fault."""

import torch
from functions import distance, softplus

import gradharness

example = torch.tensor([3.0, 4.0]), torch.tensor([1.0, 2.0])
cells = {"dtype": "float32", "baseline": "baseline.txt"}
gradharness.assert_conforms(distance, like=example, **cells)
gradharness.assert_conforms(softplus, "softplus", params={"beta": 1}, **cells)
try:
    gradharness.assert_conforms(softplus, "softplus", **cells | {"dtype": "float64"})
except AssertionError as failure:
    assert "nonfinite" in str(failure)
else:
    raise SystemExit("a fault in another dtype was excused")
