"""The oracle agrees with Arb on a seeded sample across all exponents, for every spec."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest

from gradharness.exact.arithmetic.exact import exact_point, to_float
from gradharness.exact.oracle.point import truth_at
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import programs
from gradharness.exact.truth import OUTSIDE
from gradharness.floats import FORMATS

OpAtPoint = pytest.importorskip("gradharness.verify.arb", exc_type=ImportError).OpAtPoint

CATALOGUE = Catalogue()
FLOAT64 = FORMATS["float64"]
# Exponents: the subnormals, then bands that narrow towards ordinary sizes and widen again.
BANDS = [-1074, -1022, -540, -150, -30, -8, -2, 0, 2, 4, 7, 11, 30, 150, 510, 1024]
# Arb has no number at some tied points, nor for the exponential of a huge matrix.
ARB_MAY_ABSTAIN = ("matrix_exp", "matrix_to_rotvec")
# Beyond these sizes Arb takes long, and then has no number.
LARGEST = {"gammainc": 2.0**11, "gammaincc": 2.0**11, "matrix_exp": 2.0**30}


def draw_point(program, draw, band, sign):
    def number(exponent):
        return math.ldexp(1 + draw.random(), exponent)

    exponent = draw.randrange(*band)
    # The others are of the first one's size, ordinary, or anything.
    low, high = draw.choice([(exponent, exponent + 1), (-2, 2), (-1074, 1024)])
    others = [number(draw.randrange(low, high)) for _ in range(program.n - 1)]
    point = np.array([sign * number(exponent), *(x * draw.choice((-1, 1, 1)) for x in others)])
    return program.args.project(point)


def assert_close(ours, theirs, context):
    """To 2 ULP: each side rounds once, from a number that is nearly exact."""
    finite = np.isfinite(theirs)
    assert np.array_equal(ours[~finite], theirs[~finite]), context
    assert (np.abs(ours[finite] - theirs[finite]) <= 2 * FLOAT64.ulp(theirs[finite])).all(), context


@pytest.mark.parametrize("name", CATALOGUE.names())
@pytest.mark.slow
def test_value_gradient_and_hessian_agree(name):
    spec, draw = CATALOGUE.get(name), random.Random(name)
    variants = programs(spec)
    compared = 0
    for tried, band in enumerate([*pairwise(BANDS)] * 8):
        # A narrow domain takes more rounds.
        if tried >= len(BANDS) - 1 and compared >= 8:
            break
        for sign in (1, -1, 1, -1) if variants[0].n <= 2 else (draw.choice((1, -1)),):
            program = draw.choice(variants)
            point = draw_point(program, draw, band, sign)
            if np.abs(point).max() > LARGEST.get(name, math.inf):
                continue
            site = OpAtPoint(spec, program.args.split(point), program.params)
            most = 1 if program.is_costly else program.max_order
            theirs = [site.value, site.gradient, site.hessian][: most + 1]
            for order, evaluate in enumerate(theirs):
                truth = truth_at(program, exact_point(point.tolist()), order)
                context = (point.tolist(), program.params, order, truth.location)
                if truth.location == OUTSIDE:
                    assert np.isnan(site.value()).all(), context
                    break
                if truth.location and truth.location.startswith("edge:"):
                    break
                ours = np.array([to_float(x) for x in truth.numbers]).reshape(program.shape(order))
                by_arb = evaluate()
                if name in ARB_MAY_ABSTAIN and not (known := ~np.isnan(by_arb)).all():
                    assert_close(ours[known], by_arb[known], context)
                    break
                assert_close(ours, by_arb, context)
                compared += order == 1
    assert compared >= 8
