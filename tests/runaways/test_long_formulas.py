import random
from fractions import Fraction

import numpy as np
import pytest

from gradharness.errors import UsageError
from gradharness.exact.expr.chains import balanced
from gradharness.exact.oracle.table import Oracle
from gradharness.exact.spec.load import parse_spec
from gradharness.exact.spec.variants import one_program
from gradharness.floats import FORMATS


def at_one(value):
    """The value and two derivatives at x = 1."""
    spec = parse_spec(f'name = "f"\nargs = ["x"]\nvalue = "{value}"')
    oracle = Oracle(one_program(spec, {}), FORMATS["float64"], persistent=False)
    return [oracle.truth(np.ones((1, 1)), order).numbers.item() for order in range(3)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("+".join(f"x**{k}" for k in range(1, 151)), [150, 150 * 151 / 2, 149 * 150 * 151 / 3]),
        ("+".join("x" * 32_000), [32_000, 32_000, 0]),
        ("-".join("x" * 5000), [-4998, -4998, 0]),
        ("*".join("x" * 5000), [1, 5000, 5000 * 4999]),
        ("/".join("x" * 150), [1, -148, 148 * 149]),
        ("2 * log(" + " + ".join(["1e-2*x"] * 100) + " + 0 + 0)", [0, 2, -2]),
        ("x if " + " and ".join(f"x > -{k}" for k in range(2000)) + " else 0", [1, 1, 0]),
        ("x if " + " or ".join(f"x < -{k}" for k in range(2000)) + " else 0", [0, 0, 0]),
        ("x if " + " < ".join(f"{k}*x" for k in range(2000)) + " else 0", [1, 1, 0]),
        ("max(" + ", ".join(f"{k}*x" for k in range(151)) + ")", [150, 150, 0]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_long_chain_has_its_value_and_derivatives(value, expected):
    assert at_one(value) == expected


def test_bracketing_keeps_what_python_computes():
    draw = random.Random(0)
    names = {"a": Fraction(3, 7), "e": Fraction(-5, 2)}
    operands = ["a", "e", "-a", "+e", "a**-2", "-e**2", "(a - e)", "[a, e][1]", "max(a, -e)"]
    for signs in ("+-", "*/", "+-*/", "*/" * 20 + "+", [*"+-" * 30, " if a else ", "<", " or "]):
        for _ in range(20):
            text = "".join(draw.choice(operands) + draw.choice(signs) for _ in range(60)) + "a"
            assert eval(balanced(text), names) == eval(text, names), text


@pytest.mark.parametrize("value", ["x+" * 150, "(" + "x+" * 150 + "x", "x+" * 150 + "x y"])
def test_a_slip_in_a_long_chain_is_still_refused(value):
    with pytest.raises(UsageError, match="cannot read the expression"):
        at_one(value)


def test_a_function_is_checked_against_a_long_sum(python, write):
    write("long.toml", f'name = "long"\nargs = ["x"]\nvalue = "{" + ".join("x" * 150)}"')
    write("ops.py", "def right(x): return 150 * x\ndef off(x): return 149 * x")
    check = "-m gradharness check --spec long.toml --backend autograd --dtype float32 --examples 0 "
    python(check + "ops.py:right")
    assert "got 149, expected 150" in python(check + "ops.py:off", status=1).stdout
