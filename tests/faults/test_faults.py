"""Findings gathered by cause."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from gradharness.errors import UsageError
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.results.faults.gather import faults_of
from gradharness.results.faults.render import upstream_report
from gradharness.results.io import dumps, read_results, write_results
from gradharness.results.merge import merge
from gradharness.results.model import Cell, EdgeNote, Finding, OpNote, Results
from gradharness.run.notes import op_note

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
    (out / "printed.txt").write_text(ran.stdout, "utf-8")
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


def test_the_run_advises_the_drop_in_for_a_native_op(run):
    assert "use gradharness.dropin.torch.atan2, or" in (run / "printed.txt").read_text("utf-8")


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


@pytest.mark.parametrize(
    ("region", "clause"),
    [
        ("edge:flat_top", "where `(x - 1)**2 == 0`"),
        ("edge:masked", "where entries are masked by -inf, such as `x = 1`"),
    ],
)
def test_a_title_holds_no_name_that_only_the_spec_knows(region, clause):
    edge = EdgeNote("flat_top", "gap**2 == 0", "kink", "", ["x"], "")
    note = OpNote(["x"], "abs(gap)", define={"gap": "x - 1"}, edges=[edge])
    (fault,) = faults_of(results_of(("mine", [at(1.0, region)]), note=note))
    assert fault.title == f"The gradient of `mine` is NaN {clause}"


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("op", "measured"), [("svd", "U diag(S) Vᵀ"), ("eigh", "V diag(w) Vᵀ"), ("qr", "Q R")]
)
def test_the_title_of_a_factorisation_says_what_was_measured(op, measured, is_old, tmp_path):
    finding = Finding("nonfinite", {"A": [["1", "0"], ["0", "1"]]}, "nan", "1", "", "medium")
    stored = json.loads(dumps(results_of((op, [finding]), note=op_note(Catalogue().get(op)))))
    if is_old:
        del stored["ops"][op]["measures"]
    (tmp_path / "results.json").write_text(json.dumps(stored))
    (fault,) = faults_of(read_results(tmp_path / "results.json"))
    assert fault.title.startswith(f"The gradient of {measured} from `{op}` is NaN")


def test_an_extent_names_its_parameters():
    found = [at(1.0, f"+medium;n={n}", params={"n": n}, affects="x = 1") for n in ("-1", "140")]
    results = results_of(("mine", found))
    (fault,) = faults_of(results)
    assert fault.extent == "n = -1: x = 1"
    assert "- Parameters: `n = -1; n = 140`" in upstream_report(results, fault)


def test_faults_on_whole_arrays_stand_apart_by_what_was_varied_and_name_their_truth():
    def on_arrays(varied, way):
        whole = {"way": way, "truth": "float64", "recipe": {"varied": varied}}
        return Finding("wrong", {}, "0.0", "1.0", "", "array:v", **whole)

    found = [at(1.0, "+medium"), on_arrays("sizes", "with v of shape (2, 33)")]
    results = results_of(("mine", [*found, on_arrays("layouts", "with <_v_> sliced")]))
    reports = {fault.title: upstream_report(results, fault) for fault in faults_of(results)}
    assert len(reports) == 3 and "The gradient of `mine` is wrong with `<_v_>` sliced" in reports
    text = reports["The gradient of `mine` is wrong with v of shape (2, 33)"]
    assert "against the same function in float64" in text and "mpmath" not in text


def checked(name, **options):
    """As a function without a spec leaves them."""
    results = results_of((name, [at(0.0, "+0", "hazard")]), note=OpNote(["x"], ""), kind="user")
    return replace(results, options={"sizes": "ordinary"} | options)


def test_a_run_and_checks_are_listed_together_each_at_its_own_level(run, tmp_path):
    write_results(checked("sinc"), tmp_path / "namesake.json")
    write_results(checked("lenient", level="correct", rtol="0.1"), tmp_path / "lenient.json")
    listed = json.loads(command("faults", run, tmp_path, "--json").stdout)["faults"]
    assert {fault["op"] for fault in listed} == {"atan2", "sinc", "sinc_checked"}
    assert any("`pi * x` overflows" in fault["title"] for fault in listed)


def test_one_function_under_two_tolerances_is_refused():
    with pytest.raises(UsageError, match=r"of 'mine.*differ in --rtol"):
        merge([checked("mine"), checked("mine", rtol="0.1")])
