"""The commands and the suites, on a framework that is no longer what its baseline saw."""

import base64
import json
import os
import re
import subprocess
import sys

import pytest

FRAMEWORK = """\
import os
from dataclasses import replace

from gradharness.backends.base import NotRun
from gradharness_autograd import AutogradBackend


class Backend(AutogradBackend):
    name = "toy"
    is_dead = False

    def implementations(self):
        (tanh,) = (each for each in super().implementations() if each.op == "tanh")
        variants = [] if "NO_VARIANT" in os.environ else [replace(tanh, name="native.other")]
        return [tanh, *variants, *(x for x in super().implementations() if x.op in ("exp", "log"))]

    def devices(self):
        return {"cpu": "CPU"} | ({"cuda": "an imitation"} if "GPU" in os.environ else {})

    def evaluate(self, call):
        if call.mode == os.environ.get("NO_MODE"):
            raise NotRun("the rule is not implemented")
        if "GPU" in os.environ:
            self.imitate_a_gpu(call)
        return super().evaluate(call)

    def imitate_a_gpu(self, call):
        is_rejected = call.implementation.op == "log" and (call.args["x"] < 0).any()
        if is_rejected and call.device == "cpu":
            raise RuntimeError("x must not be negative")
        if call.device == "cuda":
            self.is_dead |= is_rejected or call.implementation.op == os.environ["GPU"]
            if self.is_dead:
                raise RuntimeError("CUDA error: device-side assert triggered")
"""
CELLS = ["backend=toy", "op=tanh", "dtype=float32", "mode=value", "mode=reverse", "examples=0"]
RUN = "gradharness run --jobs 1 " + " ".join(f"--{each}" for each in CELLS)
SUITE = "pytest --pyargs gradharness.suite " + " ".join(f"--gradharness-{each}" for each in CELLS)
UNITTEST = """\
import gradharness

class Test(gradharness.ConformanceCase, backend="toy", op="tanh", dtype="float32",
           mode=["value", "reverse"], examples=0):
    pass
"""


@pytest.fixture
def toy(folder):
    folder.write("site/toy.py", FRAMEWORK)
    folder.register("toy", "toy:Backend")
    return folder


@pytest.mark.slow
def test_a_derivative_that_no_longer_runs_fails_everywhere(toy):
    toy.run(f"{RUN} --mode forward --baseline known.txt --update-baseline --out old")
    toy.env["NO_MODE"] = "forward"
    said = toy.run(f"{RUN} --mode forward --baseline known.txt --out new", status=1).stdout
    assert "it no longer runs: the rule is not implemented" in said
    toy.run(f"{SUITE} --gradharness-mode=forward --gradharness-baseline=known.txt", status=1)
    assert {x["mode"] for x in toy.results("gradharness diff old new", 1)["regressed"]} == {
        "forward"
    }
    toy.run("gradharness report new --previous old --out site/report")
    toy.run(f"{RUN} --baseline known.txt")  # which does not ask for it
    assert (
        "tanh-toy-native-cpu-float32-forward"
        in toy.run(f"{RUN} --mode forward --baseline known.txt --update-baseline").stdout
    )
    toy.run(f"{RUN} --mode forward --baseline known.txt --strict-baseline")


def test_so_does_a_variant_that_has_vanished(toy):
    toy.run(f"{RUN} --baseline known.txt --update-baseline")
    toy.env["NO_VARIANT"] = "1"
    assert "toy native.other" in toy.run(f"{RUN} --baseline known.txt", status=1).stdout


@pytest.mark.slow
def test_values_alone_are_no_pass_where_gradients_were_asked_for(toy):
    toy.env["NO_MODE"] = "reverse"
    assert "no gradient was judged" in toy.run(RUN, status=2).stderr
    assert "no gradient was judged" in toy.run(SUITE, status=5).stdout
    toy.write("test_toy.py", UNITTEST)
    assert "nothing was judged" in toy.run("python -m unittest test_toy", status=1).stderr


def test_a_diff_that_compared_nothing_is_no_pass(toy):
    toy.run(f"{RUN} --out old")
    toy.run(f"{RUN.replace('tanh', 'exp')} --out new")
    assert "nothing was compared" in toy.run("gradharness diff old new", status=2).stderr


def on_the_gpu(toy, status):
    run = RUN.replace("--op=tanh", "--op=exp --op=log --op=tanh --impl=native --device=cuda")
    return {(cell["op"], cell["mode"]): cell for cell in toy.results(run, status)["cells"]}


def test_an_input_that_the_cpu_rejects_never_reaches_the_gpu(toy):
    toy.env["GPU"] = "sound"
    cells = on_the_gpu(toy, status=0)
    assert cells["log", "reverse"]["rejected"] and cells["log", "reverse"]["level"] != "failing"


@pytest.mark.slow
def test_a_dead_context_costs_only_the_cells_that_killed_it(toy):
    toy.env["GPU"] = "exp"
    cells = on_the_gpu(toy, status=1)
    assert {op for (op, _), cell in cells.items() if cell["level"] == "failing"} == {"exp"}
    assert "left the GPU unusable" in cells["exp", "value"]["findings"][0]["message"]


LIBRARY = """\
import torch


def distance(x, y):
    return ((x - y) ** 2).sum().sqrt()


def broken(x):
    if (x > 100).any():
        open(__file__ + ".missing")
    return x * x
"""
CALLER = """\
import gradharness, torch

class Root(torch.nn.Module):
    def forward(self, x):
        return x.abs().sqrt()

gradharness.check(Root(), like=(torch.ones(1),), dtype="float32", out="runs/module")
"""


@pytest.mark.slow
def test_published_files_hold_no_home_and_their_scripts_still_run(folder):
    pytest.importorskip("torch")
    cache = {"GRADHARNESS_CACHE": os.environ.get("GRADHARNESS_CACHE", str(folder.path / "cache"))}
    folder.env |= {"HOME": str(folder.path.parent)} | cache
    folder.write("my lib/losses.py", LIBRARY)
    folder.write("caller.py", CALLER)
    check = "gradharness check --dtype float32 --mode reverse --examples 0 'my lib/losses.py:"
    results = folder.results(
        f"{check}distance' --like 3,4 --like 1,2 --out runs/a --junit a.xml", 1
    )
    folder.run(f"{check}broken' --spec square --where 'x > 0' --out b --junit b.xml", 1)
    folder.run("python caller.py")
    folder.run("gradharness report runs --out report")
    finding = results["cells"][0]["findings"][0]
    assert finding["culprit"]["file"] == "my lib/losses.py"
    printed, claimed = folder.reproduce(finding)
    assert printed == claimed
    pickled = json.loads(folder.read("runs/module/results.json"))["cells"][1]["findings"][0]
    printed, claimed = folder.reproduce(pickled)
    assert printed == claimed
    texts = [
        x.read_bytes() for x in folder.path.rglob("*") if x.suffix in (".json", ".xml", ".html")
    ]
    texts.append(base64.b64decode(re.search("b64decode\\('(.*?)'", pickled["reproducer"])[1]))
    assert not any(str(folder.path.parent).encode() in text for text in texts)


@pytest.mark.parametrize("name", ["out/results.json", "junit.xml"])
@pytest.mark.parametrize("text", ["my notes", '{"format": 1, "accuracy": 0.9}'])
def test_a_file_that_we_did_not_write_is_not_overwritten(toy, name, text):
    toy.write(name, text)
    toy.run(f"{RUN} --out out --junit junit.xml", status=2)
    assert toy.read(name) == text


@pytest.mark.parametrize(
    "command",
    ["specs list", "explain sinc 0 --backend toy", "--help", RUN[12:] + " --json", "diff a b"],
)
def test_a_closed_pipe_gives_no_traceback(toy, command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "gradharness", *command.split()]
    done = subprocess.run(
        arguments, cwd=toy.path, env=toy.env, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr
