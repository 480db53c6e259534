"""Users' functions from end to end: what is sampled, which routes run, and what is said."""

import re
import subprocess
import sys
from math import inf

import numpy as np
import pytest

import gradharness

torch = pytest.importorskip("torch")

AB = ("a[3]", "b[3]")


def outcomes(cell, region=None):
    return {f.outcome for f in cell.findings if region in (None, f.region)}


def test_the_tip_of_a_cone_is_found(checked):
    def kernel(a, b):
        return (-((a - b) ** 2).sum(-1).sqrt()).exp()

    cell = checked(kernel, "exp(-sqrt(sum((a - b)**2)))", *AB)
    assert outcomes(cell, "edge:kink") == {"nonfinite"}
    # Only beside the tip, where 2 ULP turn the gradient round, may a point stay undecided.
    for finding in (x for x in cell.findings if x.outcome == "unspecified"):
        a, b = (np.array(finding.inputs[name], float) for name in "ab")
        assert 0 < np.abs(a - b).max() <= 2**-21 * np.abs(a).max()


def test_roots_of_clamps_leave_no_point_undecided(checked):
    def product(a, b):
        return a.clamp_min(0) ** 0.25 * b.clamp_min(0) ** 0.75

    cell = checked(product, "max(a, 0)**0.25 * max(b, 0)**0.75", "a", "b", sizes="ordinary")
    assert "hazard" in outcomes(cell, "edge:infinite_slope")
    assert "unspecified" not in cell.counts


def test_a_nan_far_down_a_tower_is_found(checked):
    def gumbel(x):
        return (-(-x.clamp_min(-50)).exp()).exp() + torch.where(x < -2e5, torch.nan, 0) * x

    assert "nonfinite" in checked(gumbel, "exp(-exp(-x))", "x").counts


@pytest.mark.parametrize("spec", [("logsumexp",), ("log(sum(exp(v)))", "v[3]")])
def test_every_pattern_of_masks_is_tried(checked, spec):
    def folded(v):
        total = v[..., 0]
        for k in range(1, v.shape[-1]):
            total = torch.logaddexp(total, v[..., k])
        return total

    (finding,) = (f for f in checked(folded, *spec).findings if f.outcome == "nonfinite")
    assert [float(x) for x in finding.inputs["v"][:2]] == [-inf, -inf]
    assert [float(x) for x in finding.expected] == [0, 0, 1]


def test_a_cosine_that_rounds_above_one_is_sampled(checked):
    def angle(a, b):
        return ((a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1))).acos()

    value, more = "acos(dot(a, b) / (norm(a) * norm(b)))", 'domain = "norm(a) * norm(b) > 0"'
    cell = checked(angle, value, *AB, more=more, mode="value", sizes="ordinary")
    assert cell.counts["nonfinite"] >= 5


def run_script(script, tmp_path):
    (path := tmp_path / "reproducer.py").write_text(script)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, check=True)
    return [repr(float(x)) for x in done.stdout.split()]


def test_forward_over_forward_counts(checked, tmp_path):
    options = {"mode": "second", "dtype": "float64", "where": "v[0] == 0 and 1 <= norm(v) < 6"}
    cell = checked(lambda v: v.cumprod(-1)[..., -1], "prod(v)", "v[3]", **options)
    finding = next(f for f in cell.findings if f.outcome == "wrong")
    assert finding.way.startswith("forward-over-forward")
    assert run_script(finding.reproducer, tmp_path) == finding.got


def raising(function, test):
    def guarded(x):
        if test(x).any():
            raise ValueError("not here")
        return function(x)

    return guarded


def test_a_sample_that_raises_costs_only_itself(checked):
    cell = checked(raising(torch.atan, lambda x: x == 1), "atan(x)", "x")
    (error,) = (f for f in cell.findings if f.outcome == "error")
    assert (error.count, error.inputs, cell.level) == (1, {"x": "1.0"}, "failing")
    assert "not here" in error.message
    assert cell.counts["pass"] > 1000


@pytest.mark.slow
def test_a_singular_matrix_leaves_the_others_judged(checked):
    def det(a):
        torch.linalg.inv(a.detach())  # raises at a singular matrix, as the rule for det may
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]

    cell = checked(det, "det(A)", "A[2,2]", mode="second", sizes="ordinary")
    assert cell.counts["pass"] > cell.counts["error"] > 0


@pytest.mark.parametrize("mode", ["value", "reverse"])
def test_raising_outside_the_domain_is_allowed(checked, mode):
    cell = checked(raising(torch.log, lambda x: x < 0), "log", mode=mode)
    assert cell.level in ("strict", "safe")


def test_a_function_that_always_raises_is_one_error(checked):
    cell = checked(raising(torch.sin, lambda x: x == x), "sin")
    assert [(f.outcome, f.region) for f in cell.findings] == [("error", "all")]


def planted(*windows):
    """sin, with a gradient that is 1 too large in each window."""

    def function(x):
        inside = sum((low < x) & (x < high) for low, high in windows)
        return x.sin() + torch.where(inside > 0, x - x.detach(), 0)

    return function


def complaint(function, **options):
    with pytest.raises(AssertionError) as failure:
        gradharness.assert_conforms(function, "sin", backend="torch", dtype="float32", **options)
    return str(failure.value)


def test_ordinary_sizes_alone_decide_and_one_line_tells_of_the_rest(checked):
    cell = checked(planted((1e-20, 1e-10)), "sin", sizes="ordinary")
    assert cell.level in ("strict", "safe")
    assert cell.other_sizes["wrong"] > 0
    text = complaint(planted((1e-20, 1e-10), (2, 3)), sizes="ordinary")
    assert re.search(r"--sizes all would show \d+ wrong", text)
    assert "e-1" not in text


def test_an_update_at_ordinary_sizes_keeps_the_entries_of_other_sizes(tmp_path):
    baseline = tmp_path / "known.txt"
    options = {"backend": "torch", "dtype": "float32", "baseline": baseline, "name": "f"}

    def regions_after_update(function, sizes):
        gradharness.check(function, "sin", sizes=sizes, update_baseline=True, **options)
        return re.findall(r"^sin-torch-f-cpu (\S+)", baseline.read_text(), re.MULTILINE)

    assert regions_after_update(planted((1e-20, 1e-10), (2, 3)), "all") == ["+medium", "+tiny"]
    assert regions_after_update(planted((1e-20, 1e-10)), "ordinary") == ["+tiny"]


def test_ordinary_findings_come_first_and_a_witness_is_the_most_ordinary_point(checked):
    cell = checked(planted((1e-30, 2e-8), (2, 3)), "sin")
    medium, tiny = (f for f in cell.findings if f.outcome == "wrong")
    assert cell.findings[0] is medium
    assert 2 < float(medium.inputs["x"]) < 3
    assert 9e-9 <= float(tiny.inputs["x"]) < 2e-8


def test_a_printed_range_holds_no_point_that_passed():
    windows = [(0.02, 0.03), (2, 3), (200, 900)]
    ranges = re.findall(r"([\d.]+) <= x <= ([\d.]+)", complaint(planted(*windows)))
    assert len(ranges) == 3
    for low, high in np.array(ranges, float):
        assert any(a <= low <= high <= b for a, b in windows)


def test_a_cell_says_how_many_points_are_undecided_and_where(tmp_path):
    (spec := tmp_path / "f.toml").write_text('name = "f"\nargs = ["x"]\nvalue = "sin(exp(x))"')
    with pytest.raises(AssertionError, match=r"\d+ of [\d,]+ points are unspecified \(.*x"):
        gradharness.assert_conforms(
            lambda x: x.exp().sin(), spec, backend="torch", dtype="float32", mode="value"
        )


def test_an_unknown_choice_of_sizes_is_refused():
    with pytest.raises(gradharness.UsageError, match="ordinary"):
        gradharness.check(torch.sin, "sin", sizes="ordinery")
