"""What the PTX and the frameworks' sources show of CUDA, simulated on the CPU."""

import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import gradharness
from gradharness.backends import registry
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.results.model import Cell
from gradharness.run.executor import Executor
from gradharness.run.pool import MOST_ON_A_GPU
from gradharness.run.runner import Job, Runner

FLOAT32 = FORMATS["float32"]


def flushed(array):
    return FLOAT32.cast(FLOAT32.flush(array.astype(np.float64)))


def simulated(evaluate):
    """Torch's backend, with every call going through a function of the real one and the call."""
    pytest.importorskip("torch")

    class Simulated(type(registry.load("torch"))):
        def evaluate(self, call):
            return evaluate(super().evaluate, call)

        def prepare(self, calls):
            pass

    return Simulated()


def cells_of(backend, **given):
    options = Options.given(**{"impl": "safe", "dtype": "float32", "examples": 0} | given)
    runner = Runner(Job(options), backend, None)
    keys = [cell.key for cell in runner.plan().cells if cell.device == "cpu"]
    if options.devices:
        keys = [key._replace(device="cuda") for key in keys]
    return {(cell.op, cell.mode): cell for cell in runner.run(keys)}


def test_adjoints_that_flush_cost_no_level_and_excuse_no_value():
    def atomic_adds(evaluate, call):
        ways = evaluate(call)
        is_hit = call.mode == "reverse" or call.implementation.op == "sin"
        return {way: flushed(x) if is_hit else x for way, x in ways.items()}

    cells = cells_of(simulated(atomic_adds), op=["square", "sin"], mode=["value", "reverse"])
    assert cells["square", "reverse"].level == "strict"
    assert cells["square", "reverse"].counts["flushed"]
    assert cells["sin", "value"].level != "strict"
    assert "flushed" not in cells["sin", "value"].counts


def test_an_op_that_the_compiler_flushes_is_excused_and_a_faulty_one_is_not():
    def triton(evaluate, call):
        eager, op = replace(call, compiled=False), call.implementation.op
        if op == "sign" or (op == "floor" and call.compiled):  # sign is as wrong when eager
            eager = replace(eager, args={name: flushed(x) for name, x in call.args.items()})
        return evaluate(eager)

    cells = cells_of(simulated(triton), op=["floor", "sign"], mode="value", compiled=True)
    assert cells["floor", "value"].level == "strict"  # at -1e-40 it gives -0, not -1
    assert cells["floor", "value"].counts["flushed"]
    assert cells["sign", "value"].level == "failing"


def test_the_endless_loop_of_digammas_hessian_is_kept_off_a_gpu():
    def on_the_cpu(evaluate, call):
        x = next(iter(call.args.values()))
        assert not ((x < -1e15) & (x != x.round())).any() or call.mode != "second"
        return evaluate(replace(call, device="cpu"))

    given = {"op": "digamma", "impl": "native", "dtype": "float64", "device": "cpu"}
    cells = cells_of(simulated(on_the_cpu), **given, mode=["reverse", "second"])
    assert cells["digamma", "second"].left_out and "error" not in cells["digamma", "second"].counts
    assert not cells["digamma", "reverse"].left_out


def test_preallocation_is_off_before_a_users_module_is_imported(tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'\n"
        "import jax.numpy as jnp\n"
        "ONE = jnp.array(1.0)\n"
        "def f(x):\n    return jnp.sin(x)\n"
    )
    env = {name: x for name, x in os.environ.items() if "PREALLOCATE" not in name}
    check = ["check", f"{tmp_path}/mine.py:f", "--op=sin", "--mode=value", "--examples=0"]
    done = subprocess.run(
        [sys.executable, "-m", "gradharness", *check], env=env, capture_output=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("device", "most"), [("cuda", MOST_ON_A_GPU), ("cpu", 8)])
def test_few_workers_share_one_gpu(monkeypatch, device, most):
    threads = set()

    def judge(pool, task):
        threads.add(threading.get_ident())
        time.sleep(0.2)
        return task.cells.values()

    monkeypatch.setattr("gradharness.run.executor.cores", lambda: 64)
    monkeypatch.setattr("gradharness.run.tasks.judge", judge)
    cells = [
        Cell(op, "torch", "safe", device, "float32", "value", False) for op in Catalogue().names()
    ]
    assert len([*Executor(Options()).judge(cells, more_to_come=False)]) == len(cells)
    assert len(threads) == most


def test_xlas_gpu_package_keys_the_cache_and_the_results(tmp_path, monkeypatch):
    jax = pytest.importorskip("jax")
    from gradharness.frameworks.jax.calls import builds

    def install(version, checksum):
        folder = tmp_path / checksum / f"jax_cuda13_pjrt-{version}.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: jax-cuda13-pjrt\nVersion: {version}\n")
        (folder / "RECORD").write_text(f"jax_plugins/xla_cuda_plugin.so,sha256={checksum},1\n")
        monkeypatch.setattr(sys, "path", [str(folder.parent), *path])
        return builds.digest()

    path = list(sys.path)
    assert len({builds.digest(), install("7.1", "a"), install("7.1", "b")}) == 3
    backend = registry.load("jax")
    monkeypatch.setattr(backend, "devices", lambda: {"cpu": "CPU", "cuda": "a card"})
    facts = Runner(Job(Options(ops=("abs",))), backend, None).plan().facts
    assert facts["version"] == jax.__version__
    assert "jax-cuda13-pjrt 7.1" in json.dumps(facts["versions"]["cuda"])


def test_binary_cross_entropy_is_kept_within_its_range_on_a_gpu():
    def with_an_assert(evaluate, call):
        p = next(iter(call.args.values()))
        if call.device == "cuda" and ((p < 0) | (p > 1)).any():
            pytest.fail("a device-side assert")
        return evaluate(replace(call, device="cpu"))

    given = {"op": "binary_cross_entropy", "impl": "native", "mode": "value", "device": "cpu"}
    (cell,) = cells_of(simulated(with_an_assert), **given).values()
    assert cell.rejected and "error" not in cell.counts


def test_a_function_that_needs_the_gpu_gets_nothing_outside_its_domain():
    def only_there(evaluate, call):
        if call.device == "cpu":
            raise RuntimeError("Expected all tensors to be on the same device")
        if call.implementation.op == "log" and (call.args["x"] < 0).any():
            pytest.fail("a device-side assert")
        return evaluate(replace(call, device="cpu"))

    (cell,) = cells_of(simulated(only_there), op="log", mode="value", device="cpu").values()
    assert cell.level == "strict" and cell.left_out[0].startswith("outside the domain")


@pytest.mark.parametrize("is_frozen", [False, True], ids=["plain", "as in torch's own tests"])
def test_torch_is_judged_without_tf32_and_its_settings_are_left_as_they_were(
    is_frozen, monkeypatch
):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.backends.m, "flags_frozen", lambda: is_frozen)

    def switches():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    def square(x):
        return x * (x.bfloat16().to(x.dtype) if any(switches()) else x)

    torch.set_float32_matmul_precision("high")
    try:
        gradharness.assert_conforms(square, "square", dtype="float32", examples=0, level="strict")
        assert switches() == (True, True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_jax_is_judged_without_tf32():
    jax = pytest.importorskip("jax")

    def square(x):
        is_exact = jax.config.jax_default_matmul_precision == "highest"
        return x * (x if is_exact else x.astype("bfloat16").astype(x.dtype))

    gradharness.assert_conforms(square, "square", dtype="float32", examples=0, level="strict")
    assert jax.config.jax_default_matmul_precision is None
