import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, settings

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.samples.drawing import BYTES_PER_NUMBER, Decoder
from gradharness.samples.grid import grid
from gradharness.samples.search import drawn_points, shrink
from gradharness.spec.catalogue import Catalogue
from gradharness.spec.variants import one_program
from gradharness.strategies import batches, points

F32 = FORMATS["float32"]
SEEDED = settings(derandomize=True, database=None, max_examples=2000)


def problem_of(op):
    return one_program(Catalogue().get(op), {})


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_the_grid_holds_the_extremes_and_the_neighbours_of_an_edge(formula, fmt):
    values = grid(one_program(formula("abs(x - 7.3)"), {}), fmt)[:, 0]
    sizes = [0.0, fmt.smallest, fmt.smallest_normal, fmt.largest]
    wanted = [*sizes, *(-size for size in sizes), *fmt.step(7.3, [-2, -1, 0, 1, 2]).tolist()]
    assert set(map(repr, wanted)) <= set(map(repr, values.tolist()))
    assert (fmt.round(values) == values).all()
    assert np.isfinite(values).all()


def test_the_grid_has_a_point_in_every_binade_of_float32():
    values = grid(problem_of("sin"), F32)[:, 0]
    assert set(np.frexp(values[values < 0])[1]) == set(range(-148, 129))


def test_the_grid_brackets_the_overflow_of_a_subexpression(formula):
    values = grid(one_program(formula("log(1 + exp(7 * x))"), {}), F32)[:, 0]
    distances = values / (math.log(F32.largest) / 7) - 1
    assert ((distances > 0) & (distances < 2e-3)).any()
    assert ((distances < 0) & (distances > -2e-3)).any()


def test_two_arguments_get_ties_and_near_ties(formula):
    x, y = grid(one_program(formula("x * y", "xy"), {}), F32).T
    assert ((x == y) & (x > 1e30)).any()
    assert ((F32.step(x, 1) == y) & (x > 1)).any()


def test_infinity_is_tried_only_where_the_spec_states_a_limit():
    assert -np.inf in grid(problem_of("sigmoid"), F32)
    assert np.isfinite(grid(problem_of("sin"), F32)).all()


def test_a_narrow_range_is_filled_and_nothing_lies_outside_it():
    values = grid(problem_of("sin"), F32, "1234.5 < x < 1234.6")
    assert len(values) > 50
    assert ((values > 1234.5) & (values < 1234.6)).all()


def test_draws_follow_the_seed(tmp_path, monkeypatch):
    def draw(seed, cache):
        monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path / cache))
        return drawn_points(problem_of("acos"), F32, seed, 600, None).tolist()

    first = draw(1, "a")
    assert len(first) > 450
    assert first == draw(1, "b") != draw(2, "b")


def test_draws_reach_each_kind_of_input():
    data = np.random.default_rng(0).bytes(2000 * BYTES_PER_NUMBER)
    sizes = np.abs(Decoder(problem_of("acos"), F32).points(data))
    assert (np.abs(sizes - 1) <= 4 * F32.eps).sum() > 20
    assert ((sizes > 0) & (sizes < F32.smallest_normal)).sum() > 20
    assert ((sizes > 0.01) & (sizes < 100)).sum() > 200
    assert (sizes > 1e20).sum() > 20


def test_a_witness_shrinks_to_the_fewest_digits_that_fail():
    point = F32.round([3.14159, 123.456])
    simplest = shrink(F32, point, lambda p: (p[:, 0] > 3.13) & (p[:, 0] < 3.15))
    assert simplest.tolist() == F32.round([3.14, 0]).tolist()


def test_the_public_strategy_finds_and_shrinks_to_the_edge():
    assert find(points("acos"), lambda p: abs(p["x"]) >= 1, settings=SEEDED) == {"x": 1}


def test_batches_have_the_dtype_and_shape_asked_for():
    batch = find(batches("norm", "bfloat16", size=5, length=4), lambda _: True, settings=SEEDED)
    assert (batch["v"].shape, batch["v"].dtype.name) == ((5, 4), "bfloat16")
    with pytest.raises(UsageError, match="size must be from 1 to 512"):
        batches("sin", size=513)


def test_the_guides_properties_hold():
    guide = (Path(__file__).parents[2] / "docs/strategies.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], names)
    properties = [function for name, function in names.items() if name.startswith("test_")]
    assert len(properties) == 2
    for check in properties:
        settings(derandomize=True, database=None, deadline=None, max_examples=30)(check)()
