"""The command, end to end, mostly on a backend of numpy functions with planted faults."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gradharness import plugins
from gradharness.cli.app import run_app
from gradharness.options import Options
from gradharness.sweep.engine import run_sweep
from gradharness.sweep.request import Sweep

FAULT = float(np.float32(0.7234567))
# Three chunks, and of the middle one all of its 2^24 inputs.
THREE_CHUNKS = ("1.9375", "8.5")


@pytest.fixture(autouse=True)
def slopes(tmp_path, monkeypatch):
    """Registers the backend as an installed plugin would."""
    shutil.copy(Path(__file__).with_name("faulty.py"), tmp_path / "sweep_faults.py")
    (info := tmp_path / "slopes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: slopes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gradharness.backends]\nslopes = sweep_faults:Slopes\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SWEEP_TEST_FOLDER", str(tmp_path))
    monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(plugins, "plugins", plugins.plugins.__wrapped__)


@pytest.fixture
def sweep(capsys):
    def run(impl, *options):
        arguments = ["sweep", "sqrt", "--backend", "slopes", "--impl", impl, "--json", *options]
        status = run_app(arguments)
        (cell,) = json.loads(capsys.readouterr().out)["cells"]
        return status, cell

    return run


def count_between(lo, hi):
    return int(np.float32(hi).view(np.int32)) - int(np.float32(lo).view(np.int32)) + 1


def assert_zero_from_two_on(cell):
    (finding,) = cell["findings"]
    assert cell["counts"] == {"pass": count_between(1.9375, 2) - 1, "wrong": count_between(2, 8.5)}
    assert (finding["extent"], finding["inputs"]) == ({"x": ["2.0", "8.5"]}, {"x": "2.0"})
    assert finding["count"] == cell["counts"]["wrong"]


def test_a_fault_at_one_float32_is_found_and_is_the_only_finding(sweep):
    status, cell = sweep("planted", "--range", "0.25", "1", "--jobs", "2")
    (finding,) = cell["findings"]
    assert (status, cell["level"]) == (1, "failing")
    assert cell["counts"] == {"pass": 2**24, "wrong": 1}
    assert (finding["inputs"], finding["extent"]) == ({"x": repr(FAULT)}, {"x": [repr(FAULT)] * 2})
    assert (finding["way"], finding["found_by"], finding["region"]) == ("own", "sweep", "+medium")
    assert float(finding["expected"]) == pytest.approx(0.5 / FAULT**0.5, rel=1e-12)
    assert float(cell["sweep"]["worst_ulp_at"]) == FAULT


@pytest.mark.slow
def test_a_fault_planted_in_a_torch_function_is_found_and_reproduced(tmp_path, capsys):
    pytest.importorskip("torch")
    (tmp_path / "mine.py").write_text(
        f"import torch\ndef f(x):\n    return torch.where(x == {FAULT}, -x.sin(), x.sin())\n"
    )
    function = f"{tmp_path / 'mine.py'}:f"
    status = run_app(["sweep", "sin", "--function", function, "--range", ".7", ".75", "--json"])
    (cell,) = json.loads(capsys.readouterr().out)["cells"]
    (finding,) = cell["findings"]
    assert (status, finding["inputs"]["x"], finding["count"]) == (1, repr(FAULT), 1)
    script = [sys.executable, "-c", finding["reproducer"]]
    assert float(subprocess.check_output(script)) == pytest.approx(-np.cos(FAULT), rel=1e-6)


def test_a_whole_dtype_adds_up_with_its_nans(sweep):
    status, cell = sweep("right", "--dtype", "float16")
    certificate = cell["sweep"]
    # Infinity at ±0 is a hazard, and the spec makes no claim at ±inf.
    assert (status, cell["counts"]) == (0, {"pass": 63486, "hazard": 2, "unspecified": 2})
    assert (certificate["whole"], certificate["inputs"] + certificate["nans"]) == (True, 2**16)


@pytest.mark.parametrize(
    ("lo", "hi", "inputs"),
    [("-0.0", "-0.0", 1), ("-0.0", "0", 2), ("-0x1p-147", "1e-45", 7), ("-inf", "-inf", 1)],
)
def test_a_range_is_closed_and_tells_the_zeros_apart(capsys, lo, hi, inputs):
    request = Options(backends=("slopes",), ops=("sqrt",), impls=("right",))
    (cell,) = run_sweep(Sweep(request, (lo, hi))).cells
    assert (cell.sweep["inputs"], cell.sweep["whole"]) == (inputs, False)


def test_an_interrupted_sweep_resumes_with_the_same_result(sweep, tmp_path):
    def interrupt(done, total, key):
        if done == 2:
            raise KeyboardInterrupt

    request = Options(backends=("slopes",), ops=("sqrt",), impls=("logged",), jobs=1)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(Sweep(request, THREE_CHUNKS), interrupt)
    (tmp_path / "calls").write_text("")
    _, resumed = sweep("logged", "--range", *THREE_CHUNKS, "--jobs", "1")
    assert min(map(float, (tmp_path / "calls").read_text().split())) == 8
    assert_zero_from_two_on(resumed)
    assert not list((tmp_path / "cache" / "sweeps").iterdir())
    (tmp_path / "die").write_text("2.5")  # a local worker that is lost costs nothing either
    assert sweep("logged", "--range", *THREE_CHUNKS, "--jobs", "2")[1] == resumed
    assert not (tmp_path / "die").exists()


@pytest.mark.slow
def test_a_dask_worker_lost_midway_leaves_no_chunk_out_and_counts_none_twice(sweep, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "die").write_text("2.5")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        _, cell = sweep(
            "logged", "--range", *THREE_CHUNKS, "--scheduler", cluster.scheduler_address
        )
    assert not (tmp_path / "die").exists()
    assert (tmp_path / "calls").read_text().split().count("2.0") == 2
    assert_zero_from_two_on(cell)


@pytest.mark.parametrize(
    ("impl", "message"),
    [("raises", "ValueError: planted"), ("crashes", "status 3"), ("hangs", "it hung")],
)
def test_a_function_that_breaks_gets_an_error_and_no_certificate(sweep, impl, message):
    timeout = "0.2" if impl == "hangs" else "60"
    status, cell = sweep(impl, "--range", "0.7234", "0.7235", "--timeout", timeout)
    (finding,) = cell["findings"]
    assert (status, cell["level"], cell["sweep"]) == (1, "failing", None)
    assert message in finding["message"]
    assert finding["inputs"] == ({"x": repr(FAULT)} if impl == "raises" else {})


def test_an_audit_catches_a_feature_that_the_fit_cannot_see(tmp_path, capsys):
    spike = f"1e-7 * tanh(1e9 * (x - {FAULT!r}))"
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "sqrt.toml").write_text(
        f'name = "sqrt"\nargs = ["x"]\nvalue = "sqrt(x) + {spike}"\n'
    )
    arguments = ["sweep", "sqrt", "--backend", "slopes", "--impl", "right", "--audit"]
    arguments += ["--range", "0.72345", "0.72346"]
    assert run_app(arguments) == 0
    assert run_app([*arguments, "--specs", str(tmp_path / "specs")]) == 2
    assert f"at {FAULT!r}, mpmath says" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name the ops"),
        ("sqrt --all", "name the ops"),
        ("atan2", "takes 2 arguments"),
        ("norm", "takes a vector"),
        ("sqrt --dtype float64", "too many values"),
        ("sqrt --range 2 1", "above the second"),
        ("sqrt --range 0 -0.0", "above the second"),
        ("sqrt --range nan 1", "not nan"),
        ("sqrt --range one 2", "not a number"),
        ("sqrt --param eps=1", "no parameters"),
        ("sqrt --function mine.py:f", "no such file"),
        ("sqrt --scheduler 127.0.0.1:1 --jobs 2", "does not go with"),
        ("sqrt --backend slopes --impl rihgt", "did you mean 'right'"),
        ("sqrt --backend slopes --impl right --device cuda", "no CUDA device"),
    ],
)
def test_a_bad_call_is_refused_in_one_line(capsys, arguments, cause):
    assert run_app(["sweep", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
