import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from gradharness.results.diff.compare import compare
from gradharness.results.diff.render import as_json, as_markdown, as_text
from gradharness.results.model import Answer, Cell, Finding, Results
from gradharness.vocabulary import level_of


def finding(outcome, region="+tiny", **fields):
    return Finding(outcome, {"x": "0.5"}, ["nan"], ["2.0"], "", region=region, **fields)


def cell(*findings, op="sqrt", **fields):
    counts = {"pass": 100} | {found.outcome: found.count for found in findings}
    return Cell(
        *(op, "torch", "native", "cpu", "float32", "reverse", False),
        **{"level": level_of(counts), "counts": counts, "findings": list(findings)} | fields,
    )


def run(*cells, version="1", **fields):
    return Results(0, {"backends": {"torch": {"version": version}}}, list(cells), **fields)


def kinds(old, new):
    return {kind for kind, changes in compare(run(old), run(new)).changes.items() if changes}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([], [], set()),
        (["wrong"], ["wrong"], set()),
        ([], ["flushed"], set()),
        ([], ["imprecise"], {"regressed"}),
        ([], ["nonfinite"], {"regressed"}),
        (["convention"], ["hazard"], {"regressed"}),
        (["hazard"], ["nonfinite"], {"regressed"}),
        (["nonfinite"], ["wrong"], {"regressed"}),
        (["wrong"], ["wrong", "nonfinite"], {"regressed"}),
        (["wrong"], [], {"fixed"}),
        (["wrong"], ["imprecise"], {"fixed"}),
        (["nonfinite"], ["convention"], {"fixed"}),
        (["wrong"], ["nonfinite"], {"changed"}),
        (["wrong", "nonfinite"], ["wrong"], {"changed"}),
        (["wrong"], ["unspecified"], {"changed"}),
        ([], ["convention"], {"convention"}),
        (["convention"], [], {"convention"}),
    ],
)
def test_what_a_change_of_outcomes_in_one_region_is_called(old, new, expected):
    assert kinds(cell(*map(finding, old)), cell(*map(finding, new))) == expected


def test_a_new_region_regresses_a_cell_that_already_fails():
    assert kinds(cell(finding("wrong")), cell(finding("wrong"), finding("wrong", "-huge"))) == {
        "regressed"
    }


def test_a_fault_that_spreads_to_a_point_of_the_grid_regresses_within_its_region():
    narrow = cell(replace(finding("wrong", extent={"x": ["0.1", "0.2"]}), inputs={"x": "0.1"}))
    wide = cell(finding("wrong", extent={"x": ["0.1", "0.5"]}))
    assert kinds(narrow, wide) == {"regressed"}
    assert kinds(wide, narrow) == {"changed"}
    widened_by_search = cell(replace(narrow.findings[0], extent={"x": ["0.1", "0.5"]}, count=9))
    assert kinds(narrow, widened_by_search) == kinds(widened_by_search, narrow) == set()


def test_a_fix_in_one_region_does_not_hide_a_regression_in_another():
    assert kinds(cell(finding("wrong")), cell(finding("wrong", "-huge"))) == {"fixed", "regressed"}


def test_what_only_random_search_found_neither_fixes_nor_regresses():
    by_search, by_grid = cell(finding("wrong", found_by="search")), cell(finding("wrong"))
    assert kinds(cell(), by_search) == {"unconfirmed"}
    assert kinds(by_search, cell()) == set()
    assert kinds(by_search, by_grid) == set()
    assert kinds(by_grid, by_search) == set()


@pytest.mark.parametrize(
    "outcome", ["imprecise", "convention", "nonfinite", "wrong", "unspecified"]
)
def test_a_lucky_search_of_the_old_run_does_not_hide_a_fault_on_the_new_grid(outcome):
    old = cell(finding(outcome, found_by="search"))
    assert kinds(old, cell(finding("hazard"))) == {"regressed"}


@pytest.mark.parametrize("inputs", [{}, {"x": "0.0"}])
def test_a_cell_that_stops_crashing_did_not_regress_in_the_regions_that_now_show(inputs):
    crashed = cell(Finding("error", inputs, None, None, "", message="Segmentation fault"))
    assert kinds(crashed, cell(finding("hazard"), finding("lost", "-huge"))) == {"fixed"}
    assert kinds(cell(finding("wrong")), crashed) == {"regressed"}


def test_an_outcome_that_is_counted_without_a_finding_still_counts():
    assert kinds(cell(), cell(level="failing", counts={"wrong": 1})) == {"regressed"}


def tie(got, outcome="convention"):
    answer = Answer("tie", {"x": "1.0", "y": "1.0"}, {}, got, ["0.5", "0.5"], outcome)
    findings = [finding(outcome, "edge:tie")] if outcome != "pass" else []
    return cell(*findings, answers=[answer])


@pytest.mark.parametrize("new", [tie(["0.0", "1.0"]), tie(["0.5", "0.5"], "pass")])
def test_another_admissible_answer_is_one_change_of_convention(new):
    (change,) = compare(run(tie(["1.0", "0.0"])), run(new)).changes["convention"]
    assert [(shift.was, shift.now) for shift in change.shifts] == [
        (["1.0", "0.0"], new.answers[0].got)
    ]


def test_the_sign_of_a_zero_gradient_is_no_convention():
    assert kinds(tie(["1.0", "0.0"]), tie(["1.0", "-0.0"])) == set()


def test_cells_that_ran_in_one_file_only_are_said_to_be_so():
    absent = cell(level=None, counts={}, not_run="no CUDA device")
    comparison = compare(run(cell(finding("wrong"))), run(absent, cell(finding("wrong"), op="log")))
    assert not any(comparison.changes.values())
    assert [(c.op, why) for c, why in comparison.only_old] == [("sqrt", "no CUDA device")]
    assert [(c.op, why) for c, why in comparison.only_new] == [("log", "not in the file")]
    assert "nothing was compared" in as_text(comparison)


def test_a_fault_is_not_fixed_by_leaving_out_part_of_the_cell():
    assert kinds(cell(finding("wrong")), cell(left_out=["length 2"])) == {"changed", "regressed"}


def swept(count, hi="1.0"):
    return cell(finding("wrong", count=count, found_by="sweep"), sweep={"lo": "0.0", "hi": hi})


def test_a_sweep_compares_by_exact_counts_with_a_sweep_of_the_same_range():
    assert kinds(swept(5), swept(6)) == {"regressed"}
    assert kinds(swept(6), swept(5)) == {"changed"}
    assert kinds(swept(5), swept(6, hi="2.0")) == set()
    assert kinds(cell(), swept(5)) == set()


def test_runs_that_were_judged_differently_carry_a_warning():
    (warning,) = compare(run(cell()), run(cell(), options={"rtol": 0.1})).warnings
    assert "--rtol" in warning


def test_every_format_names_the_versions_the_cell_and_the_witness():
    comparison = compare(run(cell(finding("nonfinite"))), run(cell(), version="2"))
    for text in (as_text(comparison), as_markdown(comparison)):
        for words in ("torch 1 → 2", "1 fixed", "sqrt", "at x = 0.5: was nan, expected 2"):
            assert words in text
    (fixed,) = json.loads(as_json(comparison))["fixed"]
    assert (fixed["op"], fixed["old_level"], fixed["new_level"]) == ("sqrt", "failing", "strict")
    assert fixed["regions"][0]["inputs"] == {"x": "0.5"}


@pytest.mark.parametrize(
    "text",
    ["<img src=x>", "a | b", "`a` **b**", "[a](http://b.c) @d", "</code># a", "a\\|b &lt;", "_a_"],
)
def test_markup_stays_text_in_markdown(text):
    comparison = compare(run(cell(op=text)), run(cell(finding("error", message=text), op=text)))
    tokens = MarkdownIt().enable("table").parse(as_markdown(comparison))
    row = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    assert len(row) == 4
    for column in (row[0], row[3]):
        markup = [t.content for t in column if t.type not in ("text", "code_inline")]
        assert markup in ([], ["<code>", "</code>"])
        assert text in "".join(token.content for token in column)


def test_control_characters_do_not_reach_the_terminal():
    comparison = compare(run(cell()), run(cell(finding("error", message="\x1b[2J\n\ud800"))))
    assert r"\x1b[2J\n\ud800" in as_text(comparison)


def test_markdown_fits_a_pull_request_comment():
    ops = [f"op{number}" for number in range(2000)]
    old, new = [cell(op=op) for op in ops], [cell(finding("wrong"), op=op) for op in ops]
    markdown = as_markdown(compare(run(*old), run(*new)))
    assert len(markdown) < 65_536
    assert "Regressed (2,000 cells)" in markdown


def test_a_witness_that_only_one_run_tried_neither_fixes_nor_regresses():
    witnessed = cell(finding("wrong", width=0))
    assert kinds(witnessed, cell()) == set()
    assert kinds(cell(), witnessed) == {"unconfirmed"}
