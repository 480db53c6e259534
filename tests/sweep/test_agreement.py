"""The fast path against mpmath, input by input, on answers made to sit near every threshold."""

import math
import os

import pytest

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.variants import one_program, programs
from gradharness.floats import FORMATS
from gradharness.options import Options
from gradharness.sweep.patterns import Span, pattern_of, spans_between
from gradharness.sweep.request import Sweep, checked

EVERY_OP = list(checked(Sweep(Options()))[1])
WHOLE = [(op, dtype) for op in EVERY_OP for dtype in ("float16", "bfloat16")]
if not os.environ.get("GRADHARNESS_TEST_EVERY_OP"):
    WHOLE = [("acos", "float16")]


@pytest.mark.parametrize(("op", "dtype"), WHOLE)
@pytest.mark.slow
def test_every_half_precision_input_gets_mpmaths_outcome(agreement, op, dtype):
    spans = spans_between(FORMATS[dtype], -math.inf, math.inf)
    share = agreement(one_program(Catalogue().get(op), {}), dtype, "reverse", spans)
    assert share < 0.5  # or the test would only compare mpmath with itself


@pytest.mark.parametrize(
    ("op", "dtype", "mode", "lo", "hi"),
    [
        pytest.param("tanh", "float16", "reverse", 1, 16, id="saturating"),
        pytest.param("exp", "bfloat16", "value", 32, 512, id="overflowing"),
        pytest.param("log", "bfloat16", "reverse", -3e-38, 3e-38, id="subnormals-at-a-pole"),
        pytest.param("log", "bfloat16", "masked", -3e-38, 3e-38, id="masked"),
        pytest.param("asin", "bfloat16", "value", -3e-38, 3e-38, id="signed-zeros"),
        pytest.param("sinc", "bfloat16", "reverse", 2, 300, id="hulls-that-span-periods"),
        pytest.param("sinc", "bfloat16", "reverse", 1e20, 2e20, id="only-even-numbers"),
        pytest.param("sin", "bfloat16", "forward", 1e30, 2e30, id="huge-arguments"),
        pytest.param("floor", "float16", "reverse", 400, 1500, id="dense-jumps"),
        pytest.param("digamma", "bfloat16", "second", -200, -20, id="dense-poles"),
    ],
)
@pytest.mark.slow
def test_each_kind_of_stretch_gets_mpmaths_outcome(agreement, op, dtype, mode, lo, hi):
    spans = spans_between(FORMATS[dtype], lo, hi)
    assert agreement(one_program(Catalogue().get(op), {}), dtype, mode, spans) < 0.05


def test_an_edge_that_the_dtype_cannot_hold_is_rounded_as_the_grader_rounds_it(agreement):
    (program,) = programs(Catalogue().get("hardshrink"), {"lambd": 0.3})
    assert (
        agreement(program, "float16", "reverse", spans_between(FORMATS["float16"], 0.2, 0.4)) < 0.05
    )


@pytest.mark.parametrize(("op", "near"), [("sinc", 2**-30), ("sinc", 3000), ("entr", 1 / math.e)])
def test_float32_gets_mpmaths_outcome_where_float64_formulas_cancel(agreement, op, near):
    start = pattern_of(FORMATS["float32"], near) // 4096 * 4096
    spans = [Span(start - 3, start + 4096)]
    assert agreement(one_program(Catalogue().get(op), {}), "float32", "reverse", spans) < 0.01
