"""A sweep of abs over the two chunks of float16, stopped after the first."""

import json
import os

import pytest

STOP = """
import sys
from gradharness.options import Options
from gradharness.sweep.engine import run_sweep
from gradharness.sweep.request import Sweep

def stop(done, total, key):
    if done == 1:
        sys.exit(9)

scheduler = (sys.argv[2:] or [None])[0]
workers = {"scheduler": scheduler} if scheduler else {"jobs": 1}
options = Options(("slopes",), ("abs",), dtypes=("float16",), **workers)
run_sweep(Sweep(options, function=sys.argv[1]), stop)
"""
BACKEND = """
from gradharness.backends.base import Backend

class Slopes(Backend):
    name = "slopes"
    version = lambda self: "1"
    implementations = lambda self: []
    reproducer = lambda self, *_: ""

    def evaluate(self, call):
        x = call.args["x"]
        with open("signs", "a") as log:
            log.write("-" if x[-1] < 0 else "+")
        return {"given": call.implementation.function(x).astype(x.dtype)[:, None, None]}
"""
SWEEP = "-m gradharness sweep abs --backend slopes --dtype float16 --json --function "
SLOPE = "import numpy\ndef slope(x): return {} * numpy.sign(x)\n"
WRAPPERS = {
    "imported": "from helper import slope as f",
    "imported late": "def f(x):\n    import helper\n    return helper.slope(x)",
    "run by its path": "import runpy\nf = runpy.run_path('helper.py')['slope']",
}


@pytest.fixture(autouse=True)
def files(write):
    write("site/slopes-1.dist-info/METADATA", "Name: slopes\n")
    write("site/slopes-1.dist-info/entry_points.txt", "[gradharness.backends]\nslopes = sl:Slopes")
    write("site/sl.py", BACKEND)
    write("stop.py", STOP)
    write("helper.py", SLOPE.format(2))
    write("package/__init__.py", "")


def mend(file):
    """Neither the size nor the time shows it."""
    status = file.stat()
    file.write_text(SLOPE.format(1))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def counts(done):
    return json.loads(done.stdout)["cells"][0]["counts"]


@pytest.mark.parametrize(
    ("target", "wrapper"),
    [("helper.py:slope", "imported"), *(("package.ops:f", wrapper) for wrapper in WRAPPERS)],
)
def test_an_edit_has_the_finished_chunks_judged_again(python, write, tmp_path, target, wrapper):
    write("package/ops.py", WRAPPERS[wrapper])
    python(f"stop.py {target}", status=9)
    mend(tmp_path / "helper.py")
    assert "wrong" not in counts(python(SWEEP + target))


def test_with_no_edit_they_are_not(python, write, tmp_path):
    write("package/ops.py", WRAPPERS["imported late"])
    python("stop.py package.ops:f", status=9)
    write("signs", "")
    # Every finite float16 but the two zeros, and perhaps those.
    assert counts(python(SWEEP + "package.ops:f", status=1))["wrong"] >= 2 * (0x7C00 - 1)
    assert set((tmp_path / "signs").read_text()) == {"-"}


@pytest.mark.slow
def test_a_dask_worker_takes_up_the_edit(python, write, tmp_path):
    distributed = pytest.importorskip("distributed")
    write("package/ops.py", WRAPPERS["imported"])
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        cluster.get_client() as client,
    ):
        client.run(os.chdir, tmp_path)
        client.run(exec, f"import sys; sys.path.append({str(tmp_path / 'site')!r})", {})
        # Python itself would take the old bytecode for a file of the same size and time.
        client.run(exec, "import os; os.environ['PYTHONDONTWRITEBYTECODE'] = '1'", {})
        python(f"stop.py package.ops:f {cluster.scheduler_address}", status=9)
        mend(tmp_path / "helper.py")
        done = python(f"{SWEEP} package.ops:f --scheduler {cluster.scheduler_address}")
    assert "wrong" not in counts(done)
