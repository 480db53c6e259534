"""What each release wrote still opens whole, and a program written against it still runs.

A folder holds one release's own output, with its working folder written as `.`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from gradharness.exact.spec.load import load_spec
from gradharness.results.baseline.file import FORMAT, parse, read_baseline, render
from gradharness.results.io import dumps, read_results

HERE = Path(__file__).parent


def stored(pattern):
    paths = sorted(HERE.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[f"{p.parent.name}/{p.name}" for p in paths])


def assert_holds(new, old):
    """Later releases may add fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


@stored("*.json")
def test_results_lose_no_field(path):
    assert_holds(json.loads(dumps(read_results(path))), json.loads(path.read_text()))


@stored("baseline.txt")
def test_a_baseline_loses_no_line(path):
    """But for its key, and the lists by which format 2 excused the ops that it did not know."""
    outdated = r"recorded \w+ (ops|scaled) |gradharness baseline|# Known f|# A size is"
    kept = [line for line in path.read_text().splitlines() if not re.match(outdated, line)]
    baseline = read_baseline(path)
    written = render(baseline).splitlines()
    assert [line for line in written if line in kept] == kept
    assert f"gradharness baseline {FORMAT}" in written
    assert parse(render(baseline)) == baseline


@stored("baseline.txt")
def test_the_faulty_cells_of_a_baseline_are_known_to_have_run(path):
    baseline = read_baseline(path)
    assert {entry.cell for entry in baseline.entries if not entry.versions} <= baseline.ran.keys()


@stored("*.toml")
def test_a_spec_keeps_its_formulas(path):
    spec, written = load_spec(path), tomllib.loads(path.read_text())
    for field in ("value", "domain", "define", "scale", "negative_zero"):
        assert getattr(spec, field) == written[field]
    for field in ("params", "lengths", "invariants"):
        assert list(getattr(spec, field)) == written[field]
    assert [list(edge.corners) for edge in spec.edges] == [e["hull"] for e in written["edges"]]


@stored("program.py")
@pytest.mark.slow
def test_a_program_still_runs(path, tmp_path):
    pytest.importorskip("torch")
    shutil.copytree(path.parent, tmp_path, dirs_exist_ok=True)
    env = os.environ | {"PYTHONPATH": str(HERE.parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, path.name], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
