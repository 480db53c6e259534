import math

import numpy as np
import pytest

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS
from gradharness.inputs.grid import grid

F32 = FORMATS["float32"]


def program_of(op):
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
    values = grid(program_of("sin"), F32)[:, 0]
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
    assert -np.inf in grid(program_of("sigmoid"), F32)
    assert np.isfinite(grid(program_of("sin"), F32)).all()


def test_a_narrow_range_is_filled_and_nothing_lies_outside_it():
    program = program_of("sin")
    values = grid(program, F32, program.precondition("1234.5 < x < 1234.6"))
    assert len(values) > 50
    assert ((values > 1234.5) & (values < 1234.6)).all()
