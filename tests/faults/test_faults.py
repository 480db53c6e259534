"""Findings gathered by cause."""

import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from gradharness.results.faults.gather import faults_of
from gradharness.results.faults.render import upstream_report
from gradharness.results.model import Cell, EdgeNote, Finding, OpNote, Results

pytestmark = pytest.mark.xdist_group("faults")


def command(*arguments):
    call = [sys.executable, "-m", "gradharness", *map(str, arguments)]
    return subprocess.run(call, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    pytest.importorskip("torch")
    out = tmp_path_factory.mktemp("faults")
    cells = ("--backend", "torch", "--impl", "native", "--op", "atan2", "--op", "sinc")
    cells += ("--mode=value", "--mode=reverse", "--mode=second")
    ran = command("run", *cells, "--dtype=float16", "--dtype=float32", "--examples=0", "--out", out)
    assert ran.returncode == 1, ran.stderr
    return out


@pytest.fixture(scope="module")
def faults(run):
    return json.loads(command("faults", run, "--json").stdout)["faults"]


@pytest.mark.parametrize(
    ("op", "causes"),
    [
        ("atan2", ["`x**2 + y**2` underflows", "`x**2 + y**2` overflows"]),
        ("sinc", ["cancels", "`pi * x` overflows", "where `x == 0`"]),
    ],
)
def test_a_handful_of_titles_tell_the_causes_apart(faults, op, causes):
    titles = [fault["title"] for fault in faults if fault["op"] == op]
    assert len(titles) == len(set(titles)) <= 5
    for cause in causes:
        assert sum(cause in title for title in titles) == 1


def test_every_forbidden_point_is_in_one_fault(run, faults):
    cells = json.loads((run / "results.json").read_text())["cells"]
    findings = [f for cell in cells for f in cell["findings"]]
    points = sum(f["count"] for f in findings if f["outcome"] in ("wrong", "nonfinite"))
    assert sum(fault["points"] for fault in faults) == points


@pytest.mark.slow
def test_the_markdown_holds_a_script_that_prints_the_wrong_number(faults):
    first = faults[0]
    assert (first["op"], first["cause"]) == ("sinc", "cancels")
    (script,) = (t.content for t in MarkdownIt().parse(first["markdown"]) if t.type == "fence")
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(printed.stdout) == float(first["witness"]["got"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--op", "snic"], "did you mean 'sinc'"), (["--level", "saef"], "did you mean 'safe'")],
)
def test_a_slip_is_refused(run, arguments, message):
    done = command("faults", run, *arguments)
    assert done.returncode == 2 and message in done.stderr


def results_of(*findings_by_op, note=None, kind="native"):
    cells = [
        Cell(op, "b", kind, "cpu", "float32", "reverse", False, "failing", None, {}, found, kind)
        for op, found in findings_by_op
    ]
    return Results(0, {}, cells, ops={cell.op: note for cell in cells if note})


def at(x, region, outcome="nonfinite", **more):
    return Finding(outcome, {"x": repr(x)}, "nan", "1.0", "", region, ordinary=x < 1e6, **more)


def test_a_users_formula_names_the_cause():
    note = OpNote(["x"], "log(1 + cosh(3 * x))")
    (fault,) = faults_of(results_of(("mine", [at(40.0, "+medium"), at(1e7, "+huge")]), note=note))
    assert fault.title == "The gradient of `mine` is NaN where `1 + cosh(3 * x)` overflows"
    assert fault.witness.inputs == {"x": "40.0"}


def test_ordinary_inputs_rank_first_and_what_the_level_allows_is_no_fault():
    results = results_of(
        ("a", [at(1e30, "+huge")]), ("b", [at(1.0, "+medium")]), ("c", [at(0.0, "+0", "hazard")])
    )
    assert [fault.cell.op for fault in faults_of(results)] == ["b", "a"]
    assert len(faults_of(results, "safe")) == 3


def test_text_in_results_stays_text_in_the_markdown():
    text = "`x` <img src=x> [a](b) @c\n# d\n```"
    finding = Finding("error", {}, None, None, text, "all", message=text)
    results = results_of((text, [finding]))
    tokens = MarkdownIt().parse(upstream_report(results, *faults_of(results)))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert not any("@c" in child.content for child in inline if child.type == "text")
    assert [token.content.strip() for token in tokens if token.type == "fence"] == [text]


def test_a_pole_on_an_edge_is_not_called_an_overflow():
    edge = EdgeNote("zero", "x == 0", "removable", "", ["x"], "")
    note = OpNote(["x"], "x * log(x)", edges=[edge])
    (fault,) = faults_of(results_of(("mine", [at(0.0, "edge:zero")]), note=note))
    assert fault.title == "The gradient of `mine` is NaN where `x == 0`"
