"""Each public report is found from one ordinary example and blamed on its line."""

import inspect
import linecache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gradharness
from tests.trace import in_jax, in_torch, in_warp


class Case(NamedTuple):
    module: object
    name: str
    like: tuple
    outcome: str
    at: tuple | None = None  # the witness, where the fault has one point
    right: list | float | None = None  # the gradient there
    dtype: str = "float32"
    mode: str = "reverse"

    def check(self, checker, suffix=""):
        like = tuple(np.array(x) for x in self.like)
        function = getattr(self.module, self.name + suffix)
        return checker(function, like=like, dtype=self.dtype, mode=self.mode, examples=0)


VECTOR, LOGITS = [3.0, 4.0, 1.0], [0.1, 1.0, -2.0]
CASES = [
    Case(in_torch, "length", (VECTOR,), "nonfinite", ([0, 0, 0],), [0, 0, 0]),
    Case(in_torch, "distance_to_centre", (VECTOR,), "nonfinite", (in_torch.CENTRE.tolist(),)),
    Case(in_torch, "angle", (0.5, 2.0), "hazard", (0, 0), mode="forward"),
    Case(in_torch, "arc", (0.3,), "hazard"),
    Case(in_torch, "guarded_sinc", (0.3,), "wrong"),
    Case(in_torch, "entropy_term", (0.3,), "nonfinite"),
    Case(in_torch, "srgb", (0.3,), "nonfinite"),
    Case(in_torch, "entropy", (LOGITS,), "nonfinite"),
    Case(in_torch, "rms_norm", ([0.3, 1.2],), "wrong", dtype="float16"),
    Case(in_torch, "ctc", ([[-0.5, -1.0], [-0.2, -1.6]],), "wrong"),
    Case(in_torch, "zero_guard", (1.5,), "wrong", (0,), 1),
    Case(in_jax, "squared_length", (VECTOR,), "nonfinite", ([0, 0, 0],), [0, 0, 0]),
    Case(in_jax, "angle", (0.5, 2.0), "hazard", (0, 0)),
    Case(in_jax, "entropy_term", (0.3,), "nonfinite", (0,)),
    Case(in_jax, "divergence", (0.3, 0.5), "nonfinite", (0, 0.5)),
    Case(in_jax, "round_trip", (1.0,), "nonfinite", right=1),
    Case(in_jax, "nearest_orthogonal", ([[1.0, 0.3], [-0.4, 2.0]],), "nonfinite"),
    Case(in_jax, "zero_guard", (1.5,), "wrong", (0,), 1),
    Case(in_warp, "length", (VECTOR,), "nonfinite", ([0, 0, 0],), [0, 0, 0]),
    Case(in_warp, "entropy_term", (0.3,), "nonfinite"),
    Case(in_warp, "zero_guard", (1.5,), "wrong", (0,), 1),
]
each_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case.module.__name__.rpartition('_')[2]}-{case.name}"
)


def numbers(texts):
    return np.array(texts, float).astype(np.float32).tolist()


@each_case
@pytest.mark.slow
def test_the_fault_is_found_on_its_line(case):
    (cell,) = case.check(gradharness.check).cells
    assert cell.level in ("failing", "correct")
    found = [finding for finding in cell.findings if finding.outcome == case.outcome]
    if case.at:
        found = [f for f in found if tuple(map(numbers, f.inputs.values())) == case.at]
    assert found, [(finding.outcome, finding.inputs) for finding in cell.findings]
    culprit = found[0].culprit
    assert Path(culprit.file).samefile(inspect.getfile(case.module))
    assert "# guilty" in linecache.getline(culprit.file, culprit.line)
    if case.right:
        assert numbers(found[0].expected) == case.right


@each_case
@pytest.mark.slow
def test_the_mended_twin_passes(case):
    (cell,) = case.check(gradharness.assert_conforms, "_mended").cells
    assert cell.level in ("safe", "strict")
