import pytest

from gradharness.results.wording import numbers


@pytest.mark.parametrize(
    ("values", "dtype", "shown"),
    [
        ("0.10000000149011612", "float32", "0.1"),
        ("0.10000000149011612", "float64", "0.10000000149011612"),
        ("10000000000.0", "float32", "1e10"),
        ("-123456789.0", "float64", "-1.23456789e8"),
        ("123456789.5", "float64", "123456789.5"),
        ("1e-05", "float64", "1e-5"),
        ("1e+100", "float64", "1e100"),
        # A truth that overflows or underflows the dtype keeps its digits.
        ("4.248354e-18", "float16", "4.2484e-18"),
        (["nan", "-inf", "-0.0"], "float32", "(nan, -inf, -0)"),
    ],
)
def test_numbers_are_short_and_keep_their_value(values, dtype, shown):
    assert numbers(values, dtype) == shown
