import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from gradharness.errors import UsageError
from gradharness.results.differences import differences
from gradharness.results.io import dumps, read_results, write_results
from gradharness.results.merge import merge
from gradharness.results.model import Answer, Cell, Finding, Results

CELL = Cell(
    "abs", "torch", "native", "cpu", "float32", "reverse", False, "strict", None, {"pass": 3}
)


def at_zero(got, outcome, **changes):
    return replace(CELL, answers=[Answer("zero", {"x": "0.0"}, {}, got, "0.0", outcome)], **changes)


def run_of(*cells, version="1.0"):
    return Results(0, {"backends": {"torch": {"version": version, "devices": {}}}}, list(cells))


def test_results_come_back_as_they_were_written(tmp_path):
    finding = Finding("wrong", {"v": ["-0.0", "5e-324"]}, ["nan", "-inf"], None, "print('é')")
    results = run_of(replace(CELL, findings=[finding]), at_zero("1.0", "convention"))
    write_results(results, tmp_path / "r.json")
    assert read_results(tmp_path / "r.json") == results


def test_the_documented_minimum_opens(tmp_path):
    page = (Path(__file__).parents[2] / "docs/results.md").read_text()
    (tmp_path / "r.json").write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    assert read_results(tmp_path / "r.json").cells[0].findings[0].got == "-inf"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "truncated"),
        (lambda text: text.replace('"format":1', '"format":2'), "format 2 is newer"),
        (lambda text: "[]", "not a gradharness results file"),
        (lambda text: text.replace('"strict"', '"great"'), "unknown word 'great'"),
        (lambda text: text.replace('"pass":3', '"pass":"3"'), r"Expected `int`.*counts"),
        (lambda text: text.replace('"op":"abs",', ""), "missing required field `op`"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    (tmp_path / "r.json").write_text(damage(dumps(run_of(CELL))))
    with pytest.raises(UsageError, match=message):
        read_results(tmp_path / "r.json")


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    write_results(run_of(CELL), path := tmp_path / "r.json")

    def interrupted(self, data):
        self.write_text("{")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_results(run_of(), path)
    assert len(json.loads(path.read_text())["cells"]) == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("between", "other"),
    [("backend", "jax"), ("mode", "forward"), ("compiled", True), ("device", "cuda")],
)
def test_admissible_answers_that_differ_are_named(between, other):
    (found,) = differences(
        [at_zero("0.0", "pass"), at_zero("1.0", "convention", **{between: other})]
    )
    assert (found.between, found.inputs) == (between, {"x": "0.0"})
    assert list(found.answers.values()) == ["0.0", "1.0"]


def test_equal_answers_and_faults_are_no_differences():
    same = [at_zero("1.0", "convention"), at_zero("1.0", "convention", backend="jax")]
    assert differences([*same, at_zero("7.0", "wrong", backend="warp")]) == []


def test_merging_keeps_what_ran_and_never_hides_a_failure():
    absent = replace(CELL, level=None, not_run="no CUDA device")
    failing = replace(CELL, level="failing")
    assert merge([run_of(CELL), run_of(absent)]).cells == [CELL]
    assert merge([run_of(failing), run_of(CELL)]).cells == [failing]


def test_two_releases_are_not_merged_into_one():
    with pytest.raises(UsageError, match="gradharness diff"):
        merge([run_of(CELL), run_of(CELL, version="2.0")])
    on_gpu = run_of(replace(CELL, device="cuda"), version="2.0")
    facts = merge([run_of(CELL), on_gpu]).environment["backends"]["torch"]
    assert (facts["version"], facts["versions"]) == ("1.0", {"cuda": "2.0"})


def test_a_run_with_a_tolerance_is_not_merged_with_one_without():
    lenient = replace(run_of(replace(CELL, backend="jax")), options={"rtol": "0.01"})
    with pytest.raises(UsageError, match="differ in --rtol"):
        merge([run_of(CELL), lenient])


def test_results_that_state_no_sizes_merge_as_results_of_all_sizes():
    other = run_of(replace(CELL, backend="jax"))
    assert len(merge([run_of(CELL), replace(other, options={"sizes": "all"})]).cells) == 2
    with pytest.raises(UsageError, match="differ in --sizes"):
        merge([run_of(CELL), replace(other, options={"sizes": "ordinary"})])
