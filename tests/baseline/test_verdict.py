"""What a baseline makes of a run."""

import pytest

from gradharness.results.baseline.model import Baseline
from gradharness.results.baseline.verdict import decide

KNOWN = "abs-jax-native-cpu-float32-reverse wrong +tiny at x=0.5"


def verdict_on(make, cell, *lines, level=None, **options):
    (verdict,) = decide(make.results(cell, **options), make.baseline(*lines), level)
    return verdict


def test_a_known_finding_does_not_fail_wherever_its_witness_lies(make):
    verdict = verdict_on(make, make.cell(make.finding("wrong", "+tiny", x="0.25")), KNOWN)
    assert len(verdict.known) == 1
    assert not verdict.fails(strict=True)


@pytest.mark.parametrize(("outcome", "region"), [("wrong", "-tiny"), ("nonfinite", "+tiny")])
def test_another_region_or_outcome_fails_in_a_cell_that_already_fails(make, outcome, region):
    new = make.finding(outcome, region)
    assert verdict_on(make, make.cell(make.finding("wrong", "+tiny"), new), KNOWN).failing == [new]


@pytest.mark.parametrize(
    ("kind", "level", "fails"),
    [("native", None, False), ("safe", None, True), ("user", None, True), ("native", "safe", True)],
)
def test_a_hazard_fails_where_safety_is_demanded(make, kind, level, fails):
    cell = make.cell(make.finding("hazard", "edge:zero"), kind=kind)
    assert verdict_on(make, cell, level=level).fails(strict=False) is fails


def test_the_search_fails_a_run_only_without_a_baseline(make):
    finding = make.finding("wrong", "-huge", found_by="search")
    verdict = verdict_on(make, make.cell(finding))
    assert (verdict.searched, verdict.failing) == ([finding], [])
    assert decide(make.results(make.cell(finding)), None, None)[0].failing == [finding]


@pytest.mark.parametrize("search_is_lucky", [False, True])
def test_an_entry_that_the_grid_no_longer_meets_fails_only_if_strict(make, search_is_lucky):
    findings = [make.finding("wrong", "+tiny", found_by="search")] * search_is_lucky
    verdict = verdict_on(make, make.cell(*findings), KNOWN)
    assert (verdict.fails(strict=False), verdict.fails(strict=True)) == (False, True)


def test_an_entry_of_a_cell_that_did_not_run_is_not_missed(make):
    assert verdict_on(make, make.cell(not_run="no rule"), KNOWN).gone == []


@pytest.mark.parametrize(("chosen", "missed"), [({}, 1), ({"p": "2"}, 1), ({"p": "3"}, 0)])
def test_an_entry_of_another_parameter_value_is_not_missed(make, chosen, missed):
    assert len(verdict_on(make, make.cell(), KNOWN + " with p=2", params=chosen).gone) == missed


@pytest.mark.parametrize(("where", "missed"), [("x > 0", 1), ("abs(x) > 1", 0)])
def test_an_entry_outside_the_chosen_range_is_not_missed(make, where, missed):
    assert len(verdict_on(make, make.cell(), KNOWN, where=where).gone) == missed


def test_a_crash_does_not_pass_for_the_mending_of_older_faults(make):
    verdict = verdict_on(make, make.cell(make.finding("error", "all")), KNOWN)
    assert (len(verdict.failing), verdict.gone) == (1, [])


def test_an_entry_of_other_versions_neither_excuses_nor_is_missed(make):
    cell, line = make.cell(make.finding("wrong", "+tiny")), KNOWN + " if jax<0.11"
    assert not verdict_on(make, cell, line, version="0.10.2").failing
    assert verdict_on(make, cell, line, version="0.11.0").failing
    assert not verdict_on(make, make.cell(), line, version="0.11.0").gone


@pytest.mark.parametrize("kind", ["native", "idiom"])
def test_a_device_never_recorded_is_reported_until_it_is_recorded(make, kind):
    cell = make.cell(make.finding("wrong", "+tiny"), kind=kind, device="cuda")
    verdict = verdict_on(make, cell)
    assert (verdict.unrecorded, verdict.failing) == (cell.findings, [])
    assert verdict_on(make, cell, "recorded torch cuda").failing == []
    assert verdict_on(make, cell, "recorded jax cuda").failing == cell.findings


def test_a_safe_op_on_a_new_device_is_excused_only_its_old_faults(make):
    old, new = make.finding("wrong", "+tiny"), make.finding("wrong", "+huge")
    cell = make.cell(old, new, kind="safe", device="cuda")
    verdict = verdict_on(make, cell, KNOWN.replace("native", "safe"))
    assert (verdict.unrecorded, verdict.failing) == ([old], [new])


def test_a_bare_baseline_or_one_of_another_backend_excuses_nothing(make):
    cell = make.cell(make.finding("wrong", "+tiny"), backend="torch")
    assert verdict_on(make, cell, KNOWN).failing == cell.findings
    assert decide(make.results(cell), Baseline(), None)[0].failing == cell.findings


@pytest.mark.parametrize("kind", ["native", "safe", "user"])
@pytest.mark.parametrize("lines", [[], ["recorded jax ops inv"], ["recorded jax scaled inv"]])
def test_an_op_that_the_baseline_does_not_know_is_not_excused(make, kind, lines):
    cell = make.cell(make.finding("wrong", "medium"), op="det", kind=kind)
    assert verdict_on(make, cell, *lines).failing == cell.findings
