"""A baseline and the diff give one answer to "did it get worse?", here on results made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from gradharness.errors import UsageError
from gradharness.results.baseline.file import parse, render
from gradharness.results.baseline.model import Baseline
from gradharness.results.baseline.update import record
from gradharness.results.baseline.verdict import decide
from gradharness.results.diff.compare import compare


@pytest.fixture
def fault(make):
    def at(region, *stretches, vector=False):
        """Each stretch is its two ends and its number of points."""
        sizes = [f"{x:.4g}" for stretch in stretches for x in np.geomspace(*stretch)]
        x = [sizes[0], "0.0"] if vector else sizes[0]
        return make.finding("wrong", region, x, width=len(sizes), depth="6", quantiles={"x": sizes})

    return at


@pytest.fixture
def is_worse(make):
    def ask(old, new):
        old, new = make.results(*old), make.results(*new)
        baseline = parse(render(record(old, Baseline(), None).baseline))
        assert not any(verdict.fails(strict=True) for verdict in decide(old, baseline, None))
        by_baseline = any(verdict.failing for verdict in decide(new, baseline, None))
        assert by_baseline == bool(compare(old, new).changes["regressed"])
        accepted = parse(render(record(new, baseline, None).baseline))
        assert not any(verdict.fails(strict=True) for verdict in decide(new, accepted, None))
        return by_baseline

    return ask


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        ([(2, 3, 10)], [(2, 3, 10)], False),
        ([(2, 3, 10)], [(2, 3.1, 11)], False),
        ([(2, 3, 10)], [(2.2, 2.6, 4)], False),
        ([(2, 3, 10)], [(3.1, 4, 10)], True),
        ([(2, 3, 10)], [(20, 30, 3)], True),
        ([(2, 3, 10)], [(1, 1, 1), (2, 3, 10)], True),
        ([(1, 2, 9), (50, 60, 9)], [(1, 2, 9), (10, 20, 9)], True),
        ([(1, 1, 1)], [(2, 2, 1)], True),
    ],
)
def test_a_fault_that_moves_within_its_region_is_new(make, fault, is_worse, old, new, worse):
    before, after = ([make.cell(fault("+medium", *each))] for each in (old, new))
    assert is_worse(before, after) is worse


def test_among_arrays_a_lone_stray_is_noise_and_a_shift_is_not(make, fault, is_worse):
    def cells(*stretches):
        return [make.cell(fault("medium", *stretches, vector=True))]

    assert not is_worse(cells((2, 3, 10)), cells((2, 3, 9), (50, 50, 1)))
    assert is_worse(cells((2, 3, 10)), cells((2, 3, 3), (50, 60, 7)))


def test_a_region_is_excused_only_in_the_dtype_and_mode_that_had_it(make, fault, is_worse):
    small, medium = fault("+small", (1e-6, 9e-3, 100)), fault("+medium", (0.01, 0.0101, 2))
    for other in ({"dtype": "float16"}, {"mode": "second"}):
        known = replace(make.cell(small, medium), **other)
        assert is_worse([make.cell(small), known], [make.cell(small, medium), known])


def test_a_region_is_excused_only_at_the_parameters_that_had_it(make, fault, is_worse):
    known = [fault("+small;p=1", (1e-3, 9e-3, 50)), fault("-small;p=2", (1e-3, 9e-3, 50))]
    assert is_worse([make.cell(*known)], [make.cell(*known, fault("+small;p=2", (2e-3, 2e-3, 1)))])


def test_a_large_region_does_not_hide_the_growth_of_a_small_one(make, fault, is_worse):
    large = fault("-medium", (1, 50, 120))
    before, after = ([make.cell(large, fault("+medium", (2, 3, count)))] for count in (2, 12))
    assert is_worse(before, after)


@pytest.mark.parametrize(
    ("reason", "worse"),
    [("NotImplementedError: no rule", True), ("no CUDA device", False)],
)
def test_a_sound_cell_that_no_longer_runs_is_worse(make, is_worse, reason, worse):
    cells = [make.cell(device="cuda"), make.cell(device="cuda", not_run=reason)]
    assert is_worse([cells[0], make.cell()], [cells[1], make.cell()]) is worse


def test_so_is_one_that_runs_in_part_or_decides_nothing(make, is_worse):
    partial = replace(make.cell(), left_out=["length 17: no kernel"])
    assert is_worse([make.cell()], [partial])
    assert not is_worse([partial], [partial])
    assert is_worse([make.cell()], [replace(make.cell(), level=None, counts={"unspecified": 9})])


def test_a_cell_that_never_ran_need_not_run(make, is_worse):
    cells = [make.cell(), make.cell(op="log", not_run="no rule")]
    assert not is_worse(cells, cells)


def test_an_older_file_knows_that_its_faulty_cells_ran(make):
    old = make.baseline("abs-jax-native-cpu-float32-reverse wrong +tiny at x=0.5")
    (verdict,) = decide(make.results(make.cell(not_run="no rule")), old, None)
    assert "no longer runs: no rule" in verdict.failing[0].message


def test_a_line_of_format_2_gains_no_region_from_its_neighbours(make, fault):
    old = make.baseline("abs-jax-native-cpu +small at x=0.001 in wrong float16 reverse 9/6.00")
    updated = record(make.results(make.cell(fault("+medium", (2, 3, 9)))), old, None).baseline
    half = replace(make.cell(fault("+medium", (2, 3, 9))), dtype="float16")
    assert decide(make.results(half), parse(render(updated)), None)[0].failing


def test_the_lines_of_format_3_are_written_back_unchanged():
    text = """\
gradharness baseline 3
recorded jax cpu
ran jax-idiom-cpu-compiled in float32 value,reverse for acos:clamp.v2 sqrt:eps
ran jax-native-cpu in all all for abs linalg.det
ran jax-native-cpu in float16,bfloat16 value,second-?; float64 masked-2 for pow

pow-jax-native-cpu +-tiny,0|+huge,0 at x=1 y=0 in wrong float32 value 4x2+-/6.50 x=0|2e-9..1e-6 y=0

end of baseline
"""
    baseline = parse(text)
    assert render(baseline) == text
    assert len(baseline.ran) == 2 * 2 + 2 * 24 + 5
    assert baseline.entries[0].regions == ("+tiny,0", "-tiny,0")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ran jax-native-cpu for abs", "write 'ran BACKEND"),
        ("ran jax-native-cpu in float32 revers for abs", "did you mean 'reverse'"),
        ("abs-jax-native-cpu +-tiny in wrong float32 value 1+2+3 x=1", "3 counts, for 2 regions"),
        ("abs-jax-native-cpu +-tiny in wrong float32 value -x2", "names no region"),
        ("abs-jax-native-cpu +-tiny in wrong float32 value 1+2 x=3..2", "cannot read the sizes"),
        ("abs-jax-native-cpu +-tiny in wrong float32 value 1+2 x=1,5", "cannot read the sizes"),
    ],
)
def test_a_slip_is_refused_with_its_cause(make, line, message):
    with pytest.raises(UsageError, match=message):
        make.baseline(line)
