"""Recording a run."""

from gradharness.results.baseline.file import render
from gradharness.results.baseline.update import record
from gradharness.results.baseline.verdict import decide

CELL = "abs-jax-native-cpu-float32-reverse"


def updated(make, cells, *lines):
    baseline = record(make.results(*cells), make.baseline(*lines), None).baseline
    return [line for line in render(baseline).splitlines()[2:-1] if line[:4] not in ("", "ran ")]


def test_only_forbidden_findings_are_recorded(make):
    cell = make.cell(
        make.finding("wrong", "+tiny"),
        make.finding("nonfinite", "+huge", x="8.0", found_by="search"),
        make.finding("hazard", "edge:zero"),
        make.finding("unspecified", "-huge"),
    )
    assert updated(make, [cell]) == [
        f"{CELL} nonfinite +huge at x=8",
        f"{CELL} wrong +tiny at x=0.5",
    ]


def test_an_entry_that_still_occurs_keeps_its_witness_reason_and_comment(make):
    lines = ["# Ours.", f"{CELL} wrong +tiny at x=0.25 if jax<1  # cancels"]
    assert updated(make, [make.cell(make.finding("wrong", "+tiny"))], *lines) == lines


def test_an_entry_recorded_at_a_higher_level_stays_while_it_occurs(make):
    line = f"{CELL} lost +huge at x=8  # saturates"
    assert updated(make, [make.cell(make.finding("lost", "+huge"))], line) == [line]


def test_a_mended_entry_goes_and_its_comment_stays(make):
    assert updated(make, [make.cell()], "# Ours.", f"{CELL} wrong +tiny at x=0.25") == ["# Ours."]


def test_entries_of_other_cells_and_versions_are_left_alone(make):
    lines = [
        f"{CELL} wrong +tiny at x=0.25 if jax<0.5  # old",
        "log-jax-native-cpu-float32-reverse wrong +tiny at x=0.25",
        "sinc-jax-native-cpu-float32-reverse wrong +tiny at x=0.25",
    ]
    assert updated(make, [make.cell(), make.cell(op="log", not_run="no rule")], *lines) == lines


def test_a_fault_that_moved_within_its_region_gets_a_new_witness(make):
    cell = make.cell(make.finding("wrong", "+tiny", found_by="search"))
    lines = updated(make, [cell], f"{CELL} wrong +tiny at x=0.25  # cancels")
    assert lines == [f"{CELL} wrong +tiny at x=0.5  # cancels"]


def test_a_device_is_recorded_only_if_something_ran_on_it(make):
    assert updated(make, [make.cell(device="cuda", not_run="no CUDA device")]) == []
    assert updated(make, [make.cell(device="cuda")]) == ["recorded jax cuda"]


def test_a_recorded_run_matches_and_recording_it_again_changes_nothing(make):
    results = make.results(
        make.cell(make.finding("wrong", "+tiny")),
        make.cell(make.finding("wrong", "+huge"), device="cuda"),
    )
    first = record(results, make.baseline(), None).baseline
    assert [len(verdict.known) for verdict in decide(results, first, None)] == [1, 1]
    assert record(results, first, None).baseline == first
