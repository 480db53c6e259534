"""The grid holds the places where geometry breaks."""

import math

import numpy as np
import pytest

from gradharness.exact.spec.catalogue import resolve_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs.grid import grid

FLOAT32 = FORMATS["float32"]
every_dtype = pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)


def points(spec, fmt=FLOAT32, length=None, where=None, **params):
    program = one_program(resolve_spec(spec), params, length)
    return grid(program, fmt, program.precondition(where))


def lengths(vectors):
    return np.array([math.hypot(*vector) for vector in vectors])


@every_dtype
@pytest.mark.parametrize("length", [2, 3, 4, 17])
def test_every_length_has_zeros_ties_masks_and_both_ends_of_the_range(fmt, length):
    v = points("logsumexp", fmt, length)
    sizes, zeros, masked = np.abs(v).max(axis=1), (v == 0).sum(axis=1), np.isneginf(v).sum(axis=1)
    assert {0, fmt.smallest, fmt.largest} <= set(sizes)
    assert {1, length} <= set(zeros)
    assert {1, length} <= set(masked)
    assert {2, length} <= set((v == v.max(axis=1, keepdims=True)).sum(axis=1))


def test_an_infinity_is_tried_only_where_the_spec_states_a_limit():
    assert np.isfinite(points("norm")).all()


@every_dtype
def test_pairs_are_parallel_and_opposite_exactly_and_nearly(fmt):
    rows = points("angle_between", fmt)
    a, b = np.hsplit(rows[(rows != 0).all(axis=1)], 2)
    for sign in (1, -1):
        apart = np.abs(fmt.rank(a).astype(object) - fmt.rank(sign * b)).max(axis=1)
        assert {0, 2} <= set(apart)


@every_dtype
def test_angles_are_swept_densely_enough_to_cross_any_switch_to_a_series(fmt):
    angles = np.sort(lengths(points("rotvec_to_quat", fmt)))
    swept = angles[(fmt.eps**0.5 / 2 < angles) & (angles < 7)]
    assert swept[0] < fmt.eps**0.5
    assert (swept[1:] / swept[:-1]).max() < 1.6
    for turn in (math.pi, 2 * math.pi):
        near = angles[np.abs(angles - turn) <= 2 * fmt.ulp(turn)]
        assert near.min() <= turn <= near.max()


@every_dtype
def test_unit_quaternions_surround_both_identities_and_the_half_turn(fmt):
    q = points("quat_to_rotvec", fmt)
    assert np.abs(lengths(q) - 1).max() <= 2 * fmt.eps
    sine, w = lengths(q[:, :3]), q[:, 3]
    for sign in (1, -1):
        assert ((sine == 0) & (w == sign)).any()
        assert ((sine > 0) & (sine < fmt.eps**0.5) & (w * sign > 0)).any()
        assert ((w * sign > 0) & (w * sign < fmt.eps**0.5)).any()
    assert (w == 0).any()


def test_a_guard_is_met_exactly_and_from_both_sides():
    fmt = FORMATS["float64"]
    assert set(fmt.step(0.37, [-1, 0, 1])) <= set(lengths(points("normalize", fmt, eps=0.37)))


def test_a_number_beside_vectors_gets_its_own_samples_and_edges(tmp_path):
    spec = tmp_path / "rope.toml"
    spec.write_text(
        'name = "rope"\nargs = ["a[3]", "b[3]", "slack"]\ndomain = "slack >= 0.7"\n'
        'value = "max(norm(a - b) - slack, 0)"\n'
    )
    rows = points(spec)
    assert {0, FLOAT32.largest, *FLOAT32.step(0.7, [0, 1])} <= set(rows[:, 6])
    stretch = (lengths(rows[:, :3] - rows[:, 3:6]) - rows[:, 6])[rows[:, 6] == 2]
    assert (np.abs(stretch) < 1e-6).any()


@pytest.mark.parametrize(
    ("spec", "where", "test"),
    [
        ("norm", "100 < norm(v) < 101", lambda p: np.abs(lengths(p) - 100.5) < 0.5),
        ("norm", "all(0.5 < v) and all(v < 0.51)", lambda p: (p > 0.5) & (p < 0.51)),
        ("quat_to_rotvec", "0.3 < q[3] < 0.31", lambda p: np.abs(p[:, 3] - 0.305) < 0.005),
        ("distance", "7 < norm(a - b) < 7.1", lambda p: lengths(p[:, :3] - p[:, 3:]) // 1 == 7),
        (
            "distance",
            "5 < norm(a) < 5.1 and 70 < norm(b) < 71",
            lambda p: (lengths(p[:, :3]) // 1 == 5) & (lengths(p[:, 3:]) // 1 == 70),
        ),
    ],
)
def test_a_narrow_range_still_gets_points(spec, where, test):
    rows = points(spec, where=where)
    assert len(rows) >= 20
    assert test(rows).all()
