"""What Triton's interpreter can judge, and what it cannot. `tox -e triton` runs these."""

import os
import subprocess
import sys

import pytest

import gradharness
from tests.realsize.checking import faults

if os.environ.get("TRITON_INTERPRET") != "1":
    pytest.skip("`tox -e triton` runs it", allow_module_level=True)

import torch
import triton
import triton.language as tl
from triton.language.extra.libdevice import tanh

from benchmarks.pairs.of_torch import randn, with_rule
from benchmarks.pairs.of_triton import swiglu


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512})], key=[])
@triton.jit
def capped(x, out, cap, count, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    own = tl.load(x + places, places < count)
    tl.store(out + places, cap.to(own.dtype) * tanh(own / cap), places < count)


def softcap(x, count=None):
    capped[(1,)](
        x.contiguous(), out := torch.empty(x.shape, dtype=x.dtype), 3.0, count or x.numel()
    )
    return out


def slope(g, x):
    return g / (x / 3).cosh() ** 2


def test_libdevice_floats_and_tuning_work_as_on_a_gpu():
    function = with_rule(softcap, slope)
    assert not faults(function, lambda x: 3 * torch.tanh(x / 3), like=(randn(100),))


def test_a_kernel_that_would_write_beyond_a_smaller_array_is_stopped():
    stopped = set()

    def of_at_least_100(x):
        try:
            return softcap(x, max(100, x.numel()))
        except Exception:
            stopped.add(x.numel())
            raise

    assert not faults(with_rule(of_at_least_100, slope), like=(randn(100),), fixed="layouts")
    assert stopped and max(stopped) < 100


def test_a_kernel_that_leaves_a_larger_result_unwritten_fails():
    function = with_rule(lambda x: softcap(x, min(100, x.numel())), slope)
    found = faults(function, like=(randn(100),), fixed="layouts")
    assert found and all(finding.recipe["shapes"]["x"][0] > 100 for finding in found)


def test_bfloat16_is_not_run_and_float32_takes_its_place():
    twin = swiglu("formula")
    results = gradharness.check(
        twin.function, like=[x.bfloat16() for x in twin.like], mode="reverse"
    )
    cells = {cell.dtype: cell for cell in results.cells}
    assert "interpreter computes bfloat16 wrongly" in cells["bfloat16"].not_run
    assert cells["float32"].level == "failing"


def test_the_command_turns_the_interpreter_on(tmp_path, request):
    (tmp_path / "kernel.py").write_text(
        "from benchmarks.pairs.of_triton import swiglu\n"
        "function, EXAMPLE = (twin := swiglu('')).function, twin.like\n"
    )
    env = {name: x for name, x in os.environ.items() if name != "TRITON_INTERPRET"}
    env |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(request.config.rootpath)}
    words = "check kernel.py:function --like kernel.py:EXAMPLE --dtype float32 --fixed sizes"
    command = [sys.executable, "-m", "gradharness", *words.split()]
    assert subprocess.run(command, cwd=tmp_path, env=env).returncode == 0
