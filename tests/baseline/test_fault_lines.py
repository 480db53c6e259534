"""One line for a fault: reading it, judging by it, and making it from format 1."""

from dataclasses import replace

import pytest

from gradharness.errors import UsageError
from gradharness.results.baseline.file import parse, render
from gradharness.results.baseline.regions import read_regions, write_regions
from gradharness.results.baseline.update import record
from gradharness.results.baseline.verdict import decide

SITE = "abs-jax-native-cpu"
CELL = f"{SITE}-float32-reverse"
FAULT = f"{SITE} +-tiny at x=0.5 in wrong float32 reverse 50x2/5.00 x=0.1..1"


def lines_of(baseline):
    return [line for line in render(baseline).splitlines()[2:-1] if line[:4] not in ("", "ran ")]


def both_signs(make, width=50, depth="5", **fields):
    fields |= {"width": width, "depth": depth, "quantiles": {"x": ["0.5"] * width}}
    findings = (make.finding("wrong", f"{sign}tiny", **fields) for sign in "+-")
    return make.cell(*findings)


def verdict_on(make, cell, *lines, **options):
    (verdict,) = decide(make.results(cell, **options), make.baseline(*lines), None)
    return verdict


def test_a_line_is_written_back_unchanged(make):
    line = (
        "pow-jax-my-op-cuda-compiled +-tiny,0|+tiny,-medium;a=1,b=2;a=3,b=4 "
        "at x=0.5 y=[1,2] with a=1 "
        "in wrong float32 reverse,forward 8/6.50; nonfinite float16 value 3; float64 second 0 "
        "under ordinary if jax<1  # why; and why"
    )
    assert lines_of(make.baseline("# Ours.", line)) == ["# Ours.", line]
    assert len(make.baseline(line).entries) == 4


def test_a_heading_of_format_1_gets_todays_key_at_an_update(make):
    old = "# Known findings: CELL OUTCOME REGION at WITNESS [if BACKEND<VERSION] [# REASON]"
    baseline = parse(f"# Ours.\n{old}\ngradharness baseline 2\n{FAULT}\nend of baseline\n")
    text = render(record(make.results(both_signs(make)), baseline, None).baseline)
    assert text.startswith("# Ours.\n# Known faults") and text.count("POINTS[/DEPTH]") == 1
    assert old not in text


def test_regions_fold_their_signs_and_gain_none_by_it():
    regions = {f"{a}tiny,{b}huge;p=1;q=-2" for a in "+-" for b in "+-"} | {"+tiny,0;p=1;q=-2"}
    assert write_regions(regions) == "+-tiny,+-huge|+tiny,0;p=1,q=-2"
    assert set(read_regions(write_regions(regions))) == regions


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SITE} +tiny at x=1", "write 'in wrong float32"),
        (f"{SITE} in wrong float32 reverse 1", "needs its regions"),
        (FAULT.replace("reverse", "revers"), "did you mean 'reverse'"),
        (FAULT.replace("wrong", "wrnog"), "did you mean 'wrong'"),
        (FAULT + " a known bug", "start a reason with"),
        (FAULT.replace("+-tiny", ",".join(["+-tiny"] * 40)), "more than the limit"),
    ],
)
def test_a_slip_is_refused_with_its_cause(make, line, message):
    with pytest.raises(UsageError, match=message):
        make.baseline(line)


@pytest.mark.parametrize(
    ("width", "depth", "fails"),
    [(50, "5", False), (55, "5.1", False), (70, "5", True), (50, "6", True), (10, "9", False)],
)
def test_only_much_more_fails(make, width, depth, fails):
    assert verdict_on(make, both_signs(make, width, depth), FAULT).fails(strict=False) is fails


def test_one_stray_point_with_an_infinite_error_makes_no_fault_deeper(make):
    def with_a_stray(depth):
        cell = both_signs(make, 50, depth, deepest=depth)
        mean = (50 * float(depth) + 308) / 51
        cell.findings[0] = replace(cell.findings[0], width=51, depth=str(mean), deepest="308")
        return verdict_on(make, cell, FAULT).fails(strict=False)

    assert not with_a_stray("5")
    assert with_a_stray("6")


def test_both_sides_of_a_merge_do_not_add_up(make):
    assert verdict_on(make, both_signs(make, 90), FAULT, FAULT).failing


def test_another_region_outcome_dtype_or_mode_is_new_however_small(make):
    few = both_signs(make, 1)
    for cell in (
        make.cell(make.finding("wrong", "+subnormal", width=1)),
        make.cell(make.finding("nonfinite", "+tiny", width=1)),
        replace(few, dtype="float64"),
        replace(few, mode="forward"),
    ):
        assert verdict_on(make, cell, FAULT).failing == cell.findings


@pytest.mark.parametrize("options", [{"sizes": "ordinary"}, {"where": "x > 0"}])
def test_a_narrower_run_neither_misses_nor_rewrites_a_fault(make, options):
    for cell in (make.cell(), both_signs(make, 5)):
        assert not verdict_on(make, cell, FAULT, **options).fails(strict=True)
        update = record(make.results(cell, **options), make.baseline(FAULT), None)
        assert lines_of(update.baseline) == [FAULT]


def test_an_update_leaves_noise_alone_and_follows_a_real_change(make):
    def updated(cell):
        return lines_of(record(make.results(cell), make.baseline(FAULT + "  # r"), None).baseline)

    assert updated(both_signs(make, 53, "5.05")) == [FAULT + "  # r"]
    assert updated(both_signs(make, 90)) == [FAULT.replace("50x", "90x") + "  # r"]
    half = make.cell(both_signs(make).findings[0])
    assert updated(half) == [FAULT.replace("+-", "+").replace("x2", "") + "  # r"]
    assert updated(make.cell()) == []


def test_a_migration_keeps_each_comment_reason_and_version_condition(make):
    old = make.baseline(
        "# On the plus side.",
        f"{CELL} wrong +tiny at x=0.5  # cancels",
        "# On the minus side.",
        f"{CELL} wrong -tiny at x=-0.5  # see #12",
        f"{CELL} wrong +subnormal at x=0.5 if jax<0.11  # mended",
        f"{CELL} wrong +huge at x=8 if jax<0.5  # long ago",
        f"{SITE}-float64-reverse wrong +tiny at x=0.5  # not run now",
    )
    cell = both_signs(make)
    cell.findings.append(make.finding("wrong", "+subnormal", width=7, depth="2"))
    results = make.results(cell)
    text = render(record(results, old, None).baseline)
    assert text.startswith("gradharness baseline 3\n")
    assert lines_of(parse(text)) == [
        "# On the plus side.",
        "# On the minus side.",
        f"{FAULT}  # cancels; see #12",
        f"{SITE} +subnormal at x=0.5 in wrong float32 reverse 7x1/2.00 if jax<0.11  # mended",
        f"{CELL} wrong +huge at x=8 if jax<0.5  # long ago",
        f"{SITE}-float64-reverse wrong +tiny at x=0.5  # not run now",
    ]
    assert not decide(results, parse(text), None)[0].fails(strict=True)
    assert render(record(results, parse(text), None).baseline) == text
    assert decide(make.results(cell, version="0.11"), parse(text), None)[0].failing
