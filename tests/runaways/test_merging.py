import json

import pytest

from gradharness.cli.app import run_app
from gradharness.results.io import write_results
from gradharness.results.model import Cell, Finding, Results

KEY = ("abs", "torch", "f", "cpu", "float32", "reverse", False)
FAULT = Finding("wrong", {"x": "1.0"}, "2.0", "1.0", "", region="+medium")


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = {
        "before": Cell(*KEY, "failing", counts={"wrong": 1}, findings=[FAULT]),
        "after": Cell(*KEY, "strict", counts={"pass": 1}),
        "absent": Cell(*KEY, not_run="no such device"),
    }
    for name, cell in cells.items():
        write_results(Results(0, {}, [cell]), tmp_path / "runs" / name / "results.json")


@pytest.mark.parametrize(
    "sources",
    [
        "runs --previous runs/before",
        "./runs/../runs --previous runs/before/results.json",
        "runs/after --previous runs",
        "runs/after runs/before --previous runs/before",
    ],
)
def test_a_report_counts_the_mend(tmp_path, sources):
    assert run_app(f"report {sources} --out site".split()) == 0
    assert "1 fixed" in "".join(page.read_text("utf-8") for page in tmp_path.glob("site/*.html"))


@pytest.mark.parametrize(
    ("sides", "status", "fixed"),
    [("runs/before runs", 0, 1), ("runs runs/before", 1, 0), ("runs runs", 0, 0)],
)
def test_a_diff_keeps_its_sides_apart(capsys, sides, status, fixed):
    assert run_app(f"diff {sides} --json".split()) == status
    document = json.loads(capsys.readouterr().out)
    assert (document["compared"], len(document["fixed"])) == (1, fixed)


@pytest.mark.parametrize("command", ["report runs --out site", "diff runs runs/absent"])
def test_two_files_with_one_cell_get_a_notice(capsys, command):
    run_app(command.split())
    (notice,) = capsys.readouterr().err.splitlines()
    assert all(x in notice for x in ("before", "after", "abs-torch-f-cpu-float32-reverse"))
