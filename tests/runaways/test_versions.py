"""`tox -e lowest` runs these with each dependency at its floor."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from gradharness.plugins import plugins

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_the_floors_are_what_tox_installs_and_the_backends_demand():
    lowest = (ROOT / "tox.ini").read_text().partition("[testenv:lowest]")[2].partition("\n[")[0]
    assert {x.replace(">=", "==") for x in PROJECT["dependencies"]} <= set(lowest.split())
    extras = PROJECT["optional-dependencies"]
    oldest = {name: plugin.oldest for name, plugin in plugins().items() if plugin.is_ours}
    assert {name: extras[name][0].partition(">=")[2] for name in oldest} == oldest


@pytest.mark.slow
def test_every_command_does_its_work(python, write, tmp_path):
    def gradharness(line, status=0):
        return python(f"-m gradharness {line}", status).stdout

    for command in ("", "run", "check", "explain", "sweep", "report", "diff", "confirm", "specs"):
        assert "Usage:" in gradharness(f"{command} --help")
    assert re.fullmatch(r"gradharness [\d.]+\n", gradharness("--version"))
    assert "No such option" in python("-m gradharness run --nothing", 2).stderr
    assert "sinc" in gradharness("specs list")
    assert "1 of 1 specs hold" in gradharness("specs check abs")
    point = json.loads(gradharness("explain abs -3 --backend autograd --json"))
    assert float(point["gradient"]["x"]) == -1
    run = "run --backend autograd --impl native --op sinc --op sqrt --dtype float32 --mode reverse"
    gradharness(f"{run} --baseline known.txt --update-baseline --out runs --junit junit.xml")
    assert "0 new" in gradharness(f"{run} --baseline known.txt")
    sweep = "sweep exp --backend autograd --range 1 1.001 --json"
    assert json.loads(gradharness(sweep))["cells"][0]["counts"] == {"pass": 8390}  # 2**23 / 1000
    assert "2 cells compared: 0 regressed" in gradharness("diff runs runs")
    gradharness("report runs --previous runs --out pages")
    assert "sinc" in (tmp_path / "pages" / "index.html").read_text(encoding="utf-8")


def test_the_plugin_serves_the_suite_and_leaves_other_tests_alone(python, write, env):
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "gradharness.pytest_plugin"}
    write("test_other.py", "def test_it(): assert True")
    assert "1 passed" in python("-m pytest test_other.py").stdout
    cell = "backend=autograd op=abs impl=native dtype=float32 mode=value device=cpu"
    options = " ".join(f"--gradharness-{option}" for option in cell.split())
    assert "1 passed" in python(f"-m pytest --pyargs gradharness.suite {options}").stdout


@pytest.mark.parametrize(
    ("name", "version", "refused"),
    [
        ("jax", "0.10.1", True),
        ("warp", "1.12.1", True),
        ("torch", "1.13.1+cpu", True),
        ("torch", "2.9.1", True),
        ("jax", "0.11.2", False),
        ("torch", "2.11.0+cu130", False),
        ("torch", "2.11.0a0+git1234", False),
    ],
)
def test_an_old_framework_is_refused_with_both_versions(python, write, name, version, refused):
    write(f"site/{name}/__init__.py", f"__version__ = {version!r}")  # so it cannot load either way
    (message,) = python(f"-m gradharness run --backend {name}", 2).stderr.splitlines()
    assert (f"{name} {version} is too old: gradharness needs" in message) == refused


def test_an_op_that_the_framework_lacks_is_not_run(python, write):
    pytest.importorskip("torch")
    write("site/sitecustomize.py", "import torch\ndel torch.special.entr, torch.nn.functional.mish")
    ops = "--op entr --op mish --op abs --impl native --dtype float32 --mode value --device cpu"
    cells = json.loads(python(f"-m gradharness run --backend torch {ops} --json").stdout)["cells"]
    assert {cell["op"]: cell["level"] or cell["not_run"] for cell in cells} == {
        "abs": "strict",
        "entr": "torch has no native entr",
        "mish": "torch has no native mish",
    }
