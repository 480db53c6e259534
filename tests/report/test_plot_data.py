import json
import math

import numpy as np
import pytest

import gradharness
from gradharness.floats import FORMATS
from gradharness.results.plots import ULP_LETTERS, bin_edges, map_edges, plot_data
from gradharness.vocabulary import Outcome

FLOAT32 = FORMATS["float32"]


def plot(args, outcomes, ulps=0.0, expected=1.0, got=1.0, unit=(), fmt=FLOAT32):
    args = {name: np.array(values, float) for name, values in args.items()}
    points, entries = len(outcomes), sum(values[0].size for values in args.values())
    expected, got = (
        np.broadcast_to(np.reshape(x, (-1, 1, 1)), (points, 1, entries)) for x in (expected, got)
    )
    ulps = np.broadcast_to(ulps, points).astype(float)
    return plot_data(args, {}, unit, fmt, expected, got, ulps, np.array(outcomes, np.uint8))


def filled(letters):
    return {place: letter for place, letter in enumerate(letters) if letter != "."}


def test_a_bin_keeps_its_worst_outcome_and_error():
    x = [1.0, 1.5, 1.25, -1.0, -0.0, math.inf]
    outcomes = [Outcome.PASS, Outcome.WRONG, Outcome.UNSPECIFIED, 0, Outcome.HAZARD, 0]
    (profile,) = plot({"x": x}, outcomes, ulps=[0, 1000, math.nan, 1, math.inf, 0])["profiles"]
    zero, one = len(bin_edges(FLOAT32)), bin_edges(FLOAT32).index(0) + 1
    assert filled(profile["outcomes"]) == {
        zero - one: "0",
        zero: "5",
        zero + one: "7",
        2 * zero: "0",
    }
    assert 2 ** (ULP_LETTERS.index(profile["ulps"][zero + one]) - 1) == 1024
    assert 2 ** (ULP_LETTERS.index(profile["ulps"][zero - one]) - 1) == 1
    assert profile["ulps"][zero] == "."


def test_the_one_bad_point_among_many_is_kept():
    x = np.linspace(1, 2, 1001)
    bad = np.arange(1001) == 500
    found = plot({"x": x}, bad * Outcome.NONFINITE, got=np.where(bad, math.nan, 1))
    assert "1.5,1,nan,6" in found["samples"].split()


def test_the_curve_keeps_both_sides_of_a_kink():
    x = np.concatenate([np.linspace(-8, 8, 1601), [0.3333, 0.3334]])
    slope = np.where(x > 1 / 3, 1.0, 0.0)
    curve = plot({"x": x}, [0] * len(x), expected=slope, got=slope)["curve"].split()
    assert curve[curve.index("0.333,0") + 1] == "0.333,1"


def test_a_map_has_the_first_argument_across_and_the_second_up():
    tiles = plot({"y": [math.inf], "x": [0.0]}, [Outcome.WRONG])["map"]
    side = 2 * len(map_edges(FLOAT32)) + 1
    assert tiles["of"] == ["y", "x"]
    assert filled(tiles["outcomes"]) == {side // 2 * side + side - 1: "7"}


def test_parallel_and_opposite_vectors_lie_at_the_ends_of_the_angle_axis():
    a, b = [[1, 0]] * 4, [[0.5, 0], [0, 5], [-2, 0], [1e-30, 0]]
    length, angle = plot({"a": a, "b": b}, [1, 2, 3, 4])["profiles"]
    edges = bin_edges(FLOAT32)
    assert next(iter(filled(length["outcomes"]).values())) == "4"
    assert filled(angle["outcomes"]) == {0: "1", edges.index(0) + 1: "2", len(edges): "3"}


def test_a_unit_quaternion_is_plotted_by_its_rotation_angle():
    q = [[0, 0, 0, -1], [1, 0, 0, 0]]
    (angle,) = plot({"q": q}, [1, 2], unit=("q",))["profiles"]
    assert filled(angle["outcomes"]) == {0: "1", len(bin_edges(FLOAT32)): "2"}


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=list(FORMATS))
@pytest.mark.parametrize("shapes", [[()], [(), ()], [(3,), (3,)], [(), (), ()], [(), (2,)]])
def test_any_numbers_give_a_small_strict_json_document(fmt, shapes):
    random = np.random.default_rng(0)
    top = fmt.rank(math.inf)

    def anything(*shape):
        special = random.choice([0, math.inf, -math.inf, math.nan], shape)
        return np.where(
            random.random(shape) < 0.05, special, fmt.unrank(random.integers(-top, top, shape))
        )

    args = {f"x{i}": anything(3000, *shape) for i, shape in enumerate(shapes)}
    truth = anything(3000)
    found = plot(args, random.integers(0, 10, 3000), np.abs(anything(3000)), truth, truth, fmt=fmt)
    assert len(json.dumps(found, allow_nan=False)) < 3500


def test_a_plot_holds_the_faults_of_the_lengths_that_it_does_not_draw():
    pytest.importorskip("torch")

    def doubled_at_four(v):
        result = v.logsumexp(-1)
        return 2 * result - result.detach() if v.shape[-1] == 4 else result

    options = {"backend": "torch", "dtype": "float32", "mode": "reverse", "examples": 0}
    (cell,) = gradharness.check(doubled_at_four, "logsumexp", device="cpu", **options).cells
    (profile,) = cell.plot["profiles"]
    assert profile["outcomes"][bin_edges(FLOAT32).index(0) + 1] == str(int(Outcome.WRONG))
