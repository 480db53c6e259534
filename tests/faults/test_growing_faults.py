"""A short baseline and the diff both see a known fault grow, and no seed moves them."""

import re

import pytest

import gradharness
from gradharness.results.diff.compare import compare

torch = pytest.importorskip("torch")

OPTIONS = {"backend": "torch", "dtype": "float32", "mode": "reverse", "name": "f", "examples": 16}


def scaled(op, factor, low, high):
    """With its gradient multiplied for low < |x| < high."""

    def function(x):
        x = x.clone()
        if x.requires_grad:
            inside = (x.abs() > low) & (x.abs() < high)
            x.register_hook(lambda gradient: torch.where(inside, factor * gradient, gradient))
        return op(x)

    return function


GROWN = {
    "sinc deeper": ("sinc", torch.sinc, scaled(torch.sinc, -1000, 1e-5, 1e-3), "deeper"),
    "sinc a little": ("sinc", torch.sinc, scaled(torch.sinc, -1000, 9e-4, 1.1e-3), "deeper"),
    "tanh deeper": ("tanh", scaled(torch.tanh, 1.01, 1, 2), scaled(torch.tanh, 2, 1, 2), "deeper"),
    "sin wider": ("sin", scaled(torch.sin, 2, 1, 1.2), scaled(torch.sin, 2, 1, 4), "wider"),
    "sin wider below": ("sin", scaled(torch.sin, 2, 1, 2), scaled(torch.sin, 2, 0.1, 2), "wider"),
}


def record(function, op, path):
    return gradharness.check(function, op, baseline=path, update_baseline=True, **OPTIONS)


@pytest.mark.parametrize("case", GROWN)
def test_a_fault_that_grows_fails_the_run_and_the_diff(case, tmp_path):
    op, known, grown, how = GROWN[case]
    path = tmp_path / "known.txt"
    old = record(known, op, path)
    with pytest.raises(AssertionError, match=f"wrong ordinary is {how}"):
        gradharness.assert_conforms(grown, op, baseline=path, **OPTIONS)
    new = record(grown, op, path)
    gradharness.assert_conforms(grown, op, baseline=path, strict_baseline=True, **OPTIONS)
    assert compare(old, new).changes["regressed"]
    assert not compare(new, old).changes["regressed"]

    gradharness.assert_conforms(known, op, baseline=path, **OPTIONS)
    with pytest.raises(AssertionError, match="narrower or shallower"):
        gradharness.assert_conforms(known, op, baseline=path, strict_baseline=True, **OPTIONS)


def test_the_part_that_grew_deeper_is_named(tmp_path):
    known = scaled(torch.sin, 1.01, 1e-5, 1e-3)
    grown = scaled(known, -1000, 3e-4, 1e-3)
    old = record(known, "sin", tmp_path / "known.txt")
    with pytest.raises(AssertionError) as failure:
        gradharness.assert_conforms(grown, "sin", baseline=tmp_path / "known.txt", **OPTIONS)
    (change,) = compare(old, gradharness.check(grown, "sin", **OPTIONS)).changes["regressed"]
    for text in (str(failure.value), change.shifts[0].message):
        assert 3e-4 < abs(float(re.search(r"worst at x = (\S+)", text)[1])) < 1e-3


@pytest.mark.parametrize("op", ["sinc", "atan2"])
def test_an_unchanged_fault_passes_under_other_seeds(op, tmp_path):
    path, function = tmp_path / "known.txt", getattr(torch, op)
    old = record(function, op, path)
    assert sum(line.startswith(op) for line in path.read_text().splitlines()) <= 5
    for seed in (1, 2, 3):
        new = gradharness.assert_conforms(
            function, op, baseline=path, strict_baseline=True, seed=seed, **OPTIONS
        )
        assert not compare(old, new).changes["regressed"]


def test_the_diff_claims_no_pass_at_a_point_that_was_wrong():
    old = gradharness.check(torch.sinc, "sinc", **OPTIONS)
    new = gradharness.check(scaled(torch.sinc, torch.nan, 9e-5, 1.1e-4), "sinc", **OPTIONS)
    (change,) = compare(old, new).changes["regressed"]
    assert {shift.new for shift in change.shifts} == {"nonfinite"}
    assert {shift.old for shift in change.shifts} <= {"wrong", "not recorded"}
