import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gradharness.results.io import write_results
from gradharness.results.model import Cell, Finding, Results


def gradharness(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "gradharness", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
    )


@pytest.fixture
def runs(tmp_path):
    """A folder with a good run, and a file with a bad one."""
    key = "sqrt", "torch", "native", "cpu", "float32", "reverse", False
    fault = Finding("wrong", {"x": "4.0"}, "0.5", "0.25", "", "+ordinary")
    cells = {
        "good/cpu/results.json": Cell(*key, "strict", counts={"pass": 1}),
        "bad.json": Cell(*key, "failing", counts={"wrong": 1}, findings=[fault]),
    }
    for name, cell in cells.items():
        write_results(Results(0, {}, [cell]), tmp_path / name)
    return tmp_path / "good", tmp_path / "bad.json"


def test_only_a_regression_exits_1(runs):
    good, bad = runs
    worse = gradharness("diff", good, bad, "--json")
    assert worse.returncode == 1
    assert [change["op"] for change in json.loads(worse.stdout)["regressed"]] == ["sqrt"]
    better = gradharness("diff", bad, good, PYTHONIOENCODING="ascii")
    assert better.returncode == 0
    assert "failing -> strict" in better.stdout


def test_the_report_shows_the_same_changes(runs, tmp_path):
    good, bad = runs
    assert (
        gradharness("report", bad, "--previous", good, "--out", tmp_path / "site").returncode == 0
    )
    page = (tmp_path / "site" / "changes.html").read_text("utf-8")
    assert "1 regressed" in page
    assert "at x = 4: now 0.5, expected 0.25" in page


def test_bad_input_gets_one_line_and_exit_2(runs, tmp_path):
    good, bad = runs
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        (("diff", good, bad, "--format", "markdwon"), "did you mean 'markdown'"),
        (("diff", good, bad, "--format", "text", "--json"), "contradict"),
        (("diff", good, tmp_path / "empty"), "holds no results"),
        (("report", good, "--out", bad), "must be a folder"),
    ]:
        refused = gradharness(*arguments)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert cause in refused.stderr
        assert refused.stderr.count("\n") == 1
