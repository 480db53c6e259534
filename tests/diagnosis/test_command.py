"""A script under `gradharness watch` behaves as under `python`."""

import json
import signal
import subprocess
import sys

import pytest

from gradharness.diagnosis.model import Diagnosis
from gradharness.diagnosis.saving import SOUND, save
from gradharness.errors import UsageError
from gradharness.results.model import Culprit
from tests.embed.test_guides import follow


@pytest.mark.parametrize(
    "source",
    [
        "import sys, helper; print(sys.argv, __name__, helper.NAME); sys.exit(7)",
        "import sys; print('torch' in sys.modules or 'jax' in sys.modules); sys.exit('gave up')",
        "def f():\n    raise ValueError('mine')\nf()",
        "def f(:",
        "import atexit, signal as s; atexit.register(print, 'end')\n"
        "s.signal(s.SIGINT, s.default_int_handler); s.raise_signal(s.SIGINT)",
        "import pickle\nclass A: pass\nprint(pickle.loads(pickle.dumps(A())).__module__)",
    ],
)
def test_output_arguments_and_exit_status(folder, source):
    folder.write("own/helper.py", "NAME = 'beside the script'")
    folder.write("own/train.py", source)
    plain, watched = (
        subprocess.run(
            [sys.executable, *start, "own/train.py", "--json", "--help", "-x", "--", "a b"],
            cwd=folder.path,
            env=folder.env,
            capture_output=True,
        )
        for start in ([], ["-m", "gradharness", "watch"])
    )
    # None of them takes a gradient, so none may pass.
    assert (watched.returncode, watched.stdout) == (plain.returncode or 2, plain.stdout)
    own, _, last = watched.stderr.rpartition(b"gradharness: ")
    assert own == plain.stderr
    assert last.startswith(b"watched 0 steps, 0 not finite: no gradient was seen")


AUTOGRAD = """\
import sys
import autograd.numpy as np
from autograd import grad
for x in sys.argv[1:]:
    grad(lambda x: np.sqrt(x))(np.array(float(x)))
"""


@pytest.mark.parametrize(
    "launch", ["package/train.py", "-m package.train", "-mpackage.train", "-- sh run.sh"]
)
def test_each_way_to_launch(autograd_user, launch):
    autograd_user.write("package/train.py", AUTOGRAD)
    autograd_user.write("run.sh", f'{sys.executable} package/train.py "$@"; exit 0')
    sound = autograd_user.run(f"gradharness watch {launch} 1 4")
    assert sound.stderr == "gradharness: watched 2 steps, 0 not finite\n"
    failed = autograd_user.run(f"gradharness watch --stop first {launch} 1 0 4", 1)
    assert failed.stdout.startswith("step 1: sqrt at package/train.py:5")
    assert failed.stderr.endswith("watched 2 steps, 1 not finite\n")


def test_never_runs_to_the_end_and_still_fails(autograd_user):
    autograd_user.write("train.py", AUTOGRAD)
    done = autograd_user.run("gradharness watch --stop never train.py 0 1 0", 1)
    assert done.stderr.endswith("watched 3 steps, 2 not finite\n")


def test_the_installations_own_sitecustomize_still_runs(folder):
    folder.write("site/sitecustomize.py", "NAME = 'own'")
    folder.write("train.py", "import sitecustomize; print(sitecustomize.NAME)")
    assert folder.run("gradharness watch train.py", 2).stdout == "own\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_reaches_the_run(folder, number):
    folder.write("train.py", "import time; print(flush=True); time.sleep(60)")
    command = [sys.executable, "-m", "gradharness", "watch", "train.py"]
    with subprocess.Popen(command, cwd=folder.path, env=folder.env, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(number)
        run.communicate(timeout=30)  # until the script has let go of the pipe
    assert run.returncode == -number


def test_with_json_stdout_holds_nothing_else(folder):
    folder.write("train.py", "import os; print('mine'); os.system('echo child')")
    done = folder.run("gradharness watch --json train.py", 2)
    assert json.loads(done.stdout) == {"culprit": None}
    assert set(done.stderr.split()[:2]) == {"mine", "child"}


@pytest.mark.slow
def test_a_script_cannot_swallow_the_alarm(folder):
    step = "torch.ones(1, requires_grad=True).acos().backward()"
    folder.write("train.py", f"import torch\ntry:\n    {step}\nexcept Exception:\n    print('on')")
    found = json.loads(
        folder.run("gradharness watch --stop first --json --out out train.py", 1).stdout
    )
    culprit = found["culprit"]
    assert (culprit["op"], culprit["line"], culprit["inputs"]) == ("acos", 3, {"x": "1.0"})
    assert json.loads(folder.read("out/diagnosis.json")).items() > found.items()
    assert folder.read("out/reproducer.py") == found["reproducer"]


@pytest.mark.parametrize(
    "words",
    [
        "absent.py",
        ".",
        "--out train.py/out train.py",
        "-m",
        "--",
        "-- absent",
        "a.ipynb",
        "--stop x train.py",
    ],
)
def test_a_wrong_call_is_refused_before_the_script_runs(folder, words):
    folder.write("train.py", "print('ran')")
    done = folder.run(f"gradharness watch {words}", 2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


@pytest.mark.slow
def test_a_diagnosis_holds_paths_from_the_project(folder):
    step = "torch.ones(1, requires_grad=True).acos().square().backward()"
    folder.write("own/train.py", f"import os, torch\nos.chdir('own')\n{step}")
    printed = folder.run("gradharness watch --json --out out own/train.py", 1).stdout
    found = json.loads(printed)
    assert {found["culprit"]["file"], found["edits"][0]["file"]} == {"own/train.py"}
    assert "own/train.py:3" in found["mend"]
    assert str(folder.path) not in printed + folder.read("out/diagnosis.json")


@pytest.mark.parametrize("name", ["diagnosis.json", "reproducer.py"])
def test_out_replaces_only_what_it_wrote(tmp_path, name):
    diagnosis = Diagnosis(Culprit("log", "a.py", 1, {}, ""), "torch", reproducer="print(1)\n")
    for each in (diagnosis.as_json(), diagnosis.as_json(), SOUND):
        save(tmp_path, each)
    assert [path.name for path in tmp_path.iterdir()] == ["diagnosis.json"]
    (tmp_path / name).write_text('{"culprit": "the butler"}')
    with pytest.raises(UsageError, match=f"{name}: gradharness did not write it"):
        save(tmp_path, diagnosis.as_json())
    assert "the butler" in (tmp_path / name).read_text()


@pytest.mark.slow
def test_the_guide(folder):
    outputs = follow("my-loss-is-nan.md", folder)
    assert "acos at train.py:" in outputs[1]
