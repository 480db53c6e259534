"""A script under `gradharness watch` behaves as under `python`."""

import json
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
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
    assert watched.stderr == plain.stderr


def test_with_json_stdout_holds_nothing_else(folder):
    folder.write("train.py", "import os; print('mine'); os.system('echo child')")
    done = folder.run("gradharness watch --json train.py")
    assert json.loads(done.stdout) == {"culprit": None}
    assert set(done.stderr.split()) == {"mine", "child"}


@pytest.mark.slow
def test_a_script_cannot_swallow_the_alarm(folder):
    step = "torch.ones(1, requires_grad=True).acos().backward()"
    folder.write("train.py", f"import torch\ntry:\n    {step}\nexcept Exception:\n    print('on')")
    found = json.loads(folder.run("gradharness watch --json --out out train.py", 1).stdout)
    culprit = found["culprit"]
    assert (culprit["op"], culprit["line"], culprit["inputs"]) == ("acos", 3, {"x": "1.0"})
    assert json.loads(folder.read("out/diagnosis.json")) == found
    assert folder.read("out/reproducer.py") == found["reproducer"]


@pytest.mark.parametrize("words", ["absent.py", ".", "--out train.py/out train.py"])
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
