"""A finding in a whole array: on the command line, in a file, in a baseline and in a script."""

import json
import subprocess
import sys

import pytest

import gradharness
from gradharness.results.io import read_results
from tests.realsize.checking import QUICK, faults, printed_by

torch = pytest.importorskip("torch")

from benchmarks.pairs import pairs_of  # noqa: E402
from benchmarks.pairs.of_torch import randn, with_rule  # noqa: E402

NORMS = """\
import torch


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, g):
        x, weight = ctx.saved_tensors
        return g * weight, (g * x)[: len(x) // 8 * 8].sum(0)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(40))

    def forward(self, x):
        return Scale.apply(x, self.weight)


layer = Scaled()
EXAMPLE = (torch.randn(32, 40),)


def example():
    return torch.randn(32, 40)
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "norms.py").write_text(NORMS)

    def run(words):
        line = [sys.executable, "-m", "gradharness", *words.split()]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.slow
def test_the_command_takes_an_example_from_a_file(command, tmp_path):
    done = command("check norms.py:layer --like norms.py:EXAMPLE --dtype float32 --out runs")
    assert done.returncode == 1
    heading, finding, culprit = done.stdout.splitlines()[:3]
    assert heading == "layer  torch  float32 reverse  failing  (truth: float64)"
    assert finding.startswith("  wrong  in the gradient of weight[")
    assert "with x of shape (1, 40): got 0, expected" in finding
    assert (
        culprit == "    Scale.backward at norms.py:11: it is not the derivative of its forward pass"
    )
    stored = json.loads((tmp_path / "runs/results.json").read_text())["cells"][1]
    assert (stored["truth"], stored["findings"][0]["recipe"]["shapes"]) == (
        "float64",
        {"x": [1, 40]},
    )
    assert read_results(tmp_path / "runs/results.json").cells[1].findings[0].truth == "float64"
    for words in ("report runs --out site", "faults runs", "diff runs runs"):
        assert command(words).returncode == 0, words


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--fixed sizes", "--wrt x"])
def test_its_options_reach_the_worker(command, option):
    assert command(f"check norms.py:layer --like norms.py:example {option}").returncode == 0


def test_a_missing_example_is_named(command):
    done = command("check norms.py:layer --like norms.py:exampel")
    assert (done.returncode, "did you mean 'example'" in done.stderr) == (2, True)


def test_a_baseline_excuses_one_array_and_no_other(tmp_path):
    def product(first, second):
        return with_rule(torch.mul, lambda g, x, y: (first * g * y, second * g * x))

    options = QUICK | {"like": (randn(20, 30), randn(20, 30, seed=1)), "name": "product"}
    options["baseline"] = tmp_path / "known.txt"
    gradharness.check(product(2, 1), update_baseline=True, **options)
    gradharness.assert_conforms(product(2, 1), strict_baseline=True, seed=5, **options)
    with pytest.raises(AssertionError, match="gradient of y"):
        gradharness.assert_conforms(product(2, 2), **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["input_read_as_contiguous", "weight_of_ones_hides_its_factor", "checkpoint_draws_anew"]
)
def test_a_reproducer_prints_the_number_that_was_reported(name, tmp_path, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    twin = pairs_of("of_torch")[name].make(True)
    finding = faults(twin.function, like=twin.like)[0]
    assert float(printed_by(finding.reproducer, tmp_path)) == pytest.approx(float(finding.got))


@pytest.mark.slow
def test_a_large_witness_lies_in_a_file_beside_the_results(tmp_path, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    twin = pairs_of("of_torch")["cotangent_overwritten"].make(True)
    finding = faults(twin.function, like=(randn(300, 300),), out=tmp_path)[0]
    assert len(finding.reproducer) < 2000 and list(tmp_path.glob("witnesses/*.py"))
    assert (
        printed_by(finding.reproducer, tmp_path) == "the backward pass wrote over its cotangent\n"
    )


@pytest.mark.parametrize("is_opaque", [False, True], ids=["replayed", "differenced"])
def test_the_map_of_errors_shows_a_dropped_last_block(is_opaque):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.from_numpy(2 * x.detach().numpy()) if is_opaque else 2 * x

        @staticmethod
        def backward(ctx, g):
            return torch.cat([2 * g[:24], 0 * g[24:]])

    x = torch.randn(32, 8, generator=torch.Generator().manual_seed(0))
    found = faults(Double.apply, like=(x,), fixed=["sizes"])[0].error_map
    assert found.shape == [32, 8]
    right = len(found.rows) * 3 // 4
    assert [set(row) for row in found.rows] == [{"0"}] * right + [{"9"}] * (right // 3)
