"""The command for a GPU, rehearsed on the CPU."""

import json
import os

import pytest

from gradharness.results.not_run import NOT_YET

pytestmark = pytest.mark.slow

CELLS = (
    *("--backend=torch", "--op=abs", "--op=sinc", "--op=tanh", "--impl=native", "--impl=safe"),
    *("--dtype=float32", "--mode=reverse", "--device=cpu", "--examples=0"),
)
# As in a checkout on a machine where nothing can be installed.
ABSENT = ["cloudpickle", "hypothesis", "jinja2", "platformdirs", "wrapt"]
BARE = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))\n"
NOTING = """
import os
from gradharness.run import certify, executor
judge = executor.Executor.judge
certify._SHARE_OF_TIME_FOR_WRITING = 1e9
def noted(*args, **options):
    for cell in judge(*args, **options):
        yield cell
        print("judged", cell.op, cell.impl, flush=True)
        if cell.op == {last!r}:
            os._exit(9)
executor.Executor.judge = noted
"""


def judged(done):
    return [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("judged")]


def test_a_killed_certification_resumes_and_ends_like_one_run(command, cells_in, tmp_path):
    env = os.environ | {"GRADHARNESS_CACHE": str(tmp_path / "cache")}
    arguments = ("certify", *CELLS, "--jobs=1", "--out", tmp_path / "out")
    first = command(*arguments, before=BARE + NOTING.format(last="abs"), env=env)
    assert judged(first) == [["sinc", "native"], ["sinc", "safe"], ["abs", "safe"]], first.stderr
    assert sum(cell["not_run"] == NOT_YET for cell in cells_in(tmp_path / "out")) == 3

    lacking = command(*arguments, before="import sys; sys.modules['msgspec'] = None", env=env)
    assert lacking.returncode == 2 and "needs msgspec" in lacking.stderr

    second = command(*arguments, before=BARE + NOTING.format(last=None), env=env)
    assert judged(second) == [["tanh", "safe"], ["abs", "native"], ["tanh", "native"]]
    assert second.returncode == 0, second.stdout  # the checkout's baseline knows sinc
    baseline = "--baseline=reports/baselines/torch.txt"
    command("run", *CELLS, baseline, "--out", tmp_path / "whole", env=env)
    assert cells_in(tmp_path / "out") == cells_in(tmp_path / "whole")

    before = (tmp_path / "out/results.json").read_text()
    refused = command(*arguments, "--seed=1", env=env)
    assert refused.returncode == 2 and "another seed or option" in refused.stderr
    assert (tmp_path / "out/results.json").read_text() == before


def test_the_time_limit_ends_it_and_blames_no_cell(command, cells_in, tmp_path):
    everything = ("--backend=torch", "--impl=safe", "--device=cpu")
    done = command("certify", *everything, "--minutes=0.1", "--out", tmp_path, timeout=120)
    assert done.returncode == 3 and "the same command resumes" in done.stdout
    assert not any("error" in cell["counts"] for cell in cells_in(tmp_path))


def test_a_fault_that_no_baseline_knows_fails_it(command, tmp_path):
    done = command("certify", *CELLS, "--baselines", tmp_path, "--out", tmp_path / "out")
    assert done.returncode == 1 and "sinc  torch native" in done.stdout


def test_without_a_gpu_it_says_so_and_writes_nothing(command, tmp_path):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = command("certify", "--backend=torch", "--op=abs", "--out", tmp_path, env=env)
    assert done.returncode == 2 and "torch: no CUDA device" in done.stderr
    assert not list(tmp_path.iterdir())


def test_another_file_in_its_place_is_left_alone(command, tmp_path):
    (tmp_path / "results.json").write_text(text := json.dumps({"mine": 1}))
    assert command("certify", *CELLS, "--out", tmp_path).returncode == 2
    assert (tmp_path / "results.json").read_text() == text
