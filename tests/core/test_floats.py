import math
from fractions import Fraction

import numpy as np
import pytest
from mpmath import libmp

from gradharness.errors import UsageError
from gradharness.exact.arithmetic.exact import to_float
from gradharness.floats import FORMATS, widen


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_at_and_beside_every_midpoint(dtype):
    fmt = FORMATS[dtype]
    every = widen(np.arange(2**15, dtype=np.uint16).view(fmt.numpy))
    below = every[np.isfinite(every)]
    above = np.append(below[1:], np.inf)
    middle = (below + np.append(below[1:], 2.0 ** (fmt.max_exponent + 1))) / 2
    even = np.where(np.arange(len(below)) % 2 == 0, below, above)
    for sign in (1, -1):
        assert (fmt.round(sign * middle) == sign * even).all()
        assert (fmt.round(sign * np.nextafter(middle, 0)) == sign * below).all()
        assert (fmt.round(sign * np.nextafter(middle, np.inf)) == sign * above).all()
    assert [fmt.round_exact(Fraction(x)) for x in middle.tolist()] == even.tolist()
    # The oracle's way, from numbers that float64 cannot tell from the midpoint.
    for nudge, expected in ((-1, below), (0, even), (1, above)):
        offset = libmp.from_man_exp(nudge, -300)
        exact = (libmp.mpf_add(libmp.from_float(x), offset) for x in middle.tolist())
        assert (fmt.round([to_float(x, to_odd=True) for x in exact]) == expected).all()


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_steps_pass_through_both_zeros_and_end_at_infinity(fmt):
    steps = fmt.step(fmt.smallest, [-3, -2, -1, 0]).tolist()
    assert list(map(repr, steps)) == [repr(-fmt.smallest), "-0.0", "0.0", repr(fmt.smallest)]
    assert fmt.step(1.0, [-1, 1]).tolist() == [1 - fmt.eps / 2, 1 + fmt.eps]
    assert fmt.step(fmt.largest, 5) == math.inf


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("-1", -1.0),
        ("-0.0", -0.0),
        ("1e-45", 2.0**-149),
        ("-1e-60", -0.0),
        ("-inf", -math.inf),
        ("1e39", math.inf),
        ("1e999999999", math.inf),
        ("0x1p-149", 2.0**-149),
        ("-0X1.8P1", -3.0),
        ("1.00000005960464477539062500000001", 1 + 2.0**-23),
    ],
)
def test_numbers_as_people_type_them(text, number):
    assert repr(FORMATS["float32"].parse(text)) == repr(number)


@pytest.mark.parametrize("text", ["", "abc", "1,5", "1/3", "0x", "1e"])
def test_what_is_no_number_is_refused(text):
    with pytest.raises(UsageError, match="is not a number"):
        FORMATS["float32"].parse(text)
