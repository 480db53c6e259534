import json
import subprocess
import sys

import numpy as np
import pytest

from gradharness.backends import registry
from gradharness.backends.base import Call
from gradharness.floats import FORMATS, widen

# One process runs many scripts, since importing a framework takes longer than any of them.
RUN_SCRIPTS = """
import contextlib, io, json, runpy, sys
sys.modules["gradharness"] = None
printed = []
for path in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        runpy.run_path(path, run_name="__main__")
    printed.append(out.getvalue())
print(json.dumps(printed))
"""


class Bench:
    """A backend, with short ways to make calls."""

    def __init__(self, name):
        pytest.importorskip(name)
        self.name = name
        self.backend = registry.load(name)

    def implementation(self, op, name="native"):
        return next(i for i in self.backend.implementations() if (i.op, i.name) == (op, name))

    def adopt(self, function, source="", preamble=""):
        return self.backend.adopt("op", function, "mine", source, preamble)

    def call(self, implementation, mode, args, dtype="float32", **more):
        if isinstance(implementation, str):
            implementation = self.implementation(implementation)
        arrays = {name: FORMATS[dtype].cast(points) for name, points in args.items()}
        return Call(implementation, mode, dtype, arrays, **more)

    def run(self, *args, **more):
        """Every way's answer, in float64."""
        call = self.call(*args, **more)
        ways = self.backend.evaluate(call)
        assert ways
        assert all(answer.dtype == FORMATS[call.dtype].numpy for answer in ways.values())
        return {way: widen(answer) for way, answer in ways.items()}

    def expect(self, expected, *args, rtol=1e-5, **more):
        for way, answer in self.run(*args, **more).items():
            assert answer.shape == np.shape(expected), way
            np.testing.assert_allclose(answer, expected, rtol=rtol, atol=rtol / 100, err_msg=way)


@pytest.fixture(params=["torch", "jax", "warp"])
def bench(request):
    return Bench(request.param)


@pytest.fixture
def bench_for():
    return Bench


@pytest.fixture
def assert_reproduced(tmp_path):
    """Checks that the reproducers of some calls print exactly what `evaluate` gave."""

    def check(backend, calls):
        paths, expected = [], []
        for call in calls:
            for way, answer in backend.evaluate(call).items():
                output = answer.shape[1] - 1
                row = answer.shape[2] - 1 if call.mode == "second" else 0
                at = {"value": (0,), "second": (0, output, row)}.get(call.mode, (0, output))
                expected.append([repr(number) for number in widen(answer[at]).tolist()])
                paths.append(tmp_path / f"script{len(paths)}.py")
                paths[-1].write_text(backend.reproducer(call, way, output, row))
        done = subprocess.run(
            [sys.executable, "-c", RUN_SCRIPTS, *paths],
            capture_output=True,
            text=True,
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stderr
        for path, printed, numbers in zip(paths, json.loads(done.stdout), expected, strict=True):
            assert printed.split() == numbers, path.read_text()

    return check
