"""Each kind of mistake, planted in a spec that is right, must be caught and named."""

import pytest

from gradharness.exact.spec.catalogue import BUILT_IN
from gradharness.exact.spec.load import parse_spec
from gradharness.verify.selfcheck import check_spec

KINK_OF_ABS = 'kind = "kink"\nhull = [-1, 1]'
BALL = 'admissible = ["norm(d_v) <= 1"]'
TIE = "hull = [[1, 0], [0, 1]]"

# The spec, what to replace in it and by what, and what the complaint must say.
MISTAKES = {
    "a sign": ("cos", '"-sin(x)"', '"sin(x)"', "gradient: x"),
    "a constant's tenth digit": ("exp2", '"log(2) *', '"0.6931471805 *', "gradient: x"),
    "one piece": ("relu6", "0 < x < 6 else 0", "0 < x else 0", "gradient: x"),
    "huge inputs only": ("atan", '"1 / (1 + x**2)"', '"1 / (1 + min(x**2, 1e60))"', "gradient: x"),
    "tiny inputs only": ("sin", '"cos(x)"', '"cos(x) * x**2 / (x**2 + 1e-70)"', "gradient: x"),
    "the second argument": ("divide", '"-x / y**2"', '"-x / y"', "gradient: y"),
    "a later parameter set": ("elu", "else alpha * exp(x)", "else exp(x)", "gradient: x"),
    "a vector's gradient": ("norm", '"v / norm(v)"', '"v / sum(abs(v))"', "gradient: v"),
    "an invariant": ("logaddexp", "d_x + d_y == 1", "d_x + d_y == 2", "invariants"),
    "a hull too small": ("abs", "[-1, 1]", "[0, 1]", "does not admit"),
    "a hull too large": ("relu", "[0, 1]", "[-1, 1]", "no mixture"),
    "a box for a simplex": ("maximum", TIE, "hull = [[1, 0], [0, 1], [1, 1]]", "no mixture"),
    "a ball too small": ("norm", BALL, BALL.replace("1", "0.9"), "does not admit"),
    "a ball too large": ("norm", BALL, BALL.replace("1", "1.2"), "no mixture"),
    "a box for a ball": ("norm", BALL, 'admissible = ["abs(d_v) <= 1"]', "no mixture"),
    "a solid for a face": (
        "maximum",
        TIE,
        'admissible = ["d_x >= 0", "d_y >= 0", "d_x + d_y <= 1"]\ngradient = {x = 0.5, y = 0.5}',
        "no mixture",
    ),
    "not the least norm": ("abs", "[-1, 1]", "[-1, 1]\ngradient = {x = 1}", "least norm"),
    "a jump for a kink": ("abs", KINK_OF_ABS, 'kind = "jump"\nsides = [-1, 1]', "does not jump"),
    "a kink for a jump": ("hardshrink", '"jump"\nsides', '"kink"\nhull', "but it tends to"),
    "removable for a kink": ("abs", KINK_OF_ABS, 'kind = "removable"\nvalue = "0"', "tends to"),
    "steep for a kink": ("abs", KINK_OF_ABS, 'kind = "infinite_slope"', "which is finite"),
    "undefined for a kink": ("abs", KINK_OF_ABS, 'kind = "undefined"', "finite limit"),
    "a kink for steep": ("sqrt", '"infinite_slope"', '"kink"\nhull = [0, 1]', "without bound"),
    "undefined for steep": ("cbrt", '"infinite_slope"', '"undefined"', "infinite_slope"),
    "a pole for steep": ("sqrt", '"infinite_slope"', '"pole"', "which is finite"),
    "a removable value": ("sinc", '"1 - (pi', '"2 - (pi', "the value is 2"),
    "a removable slope": ("i1", '"x / 2"', '"x"', "the gradient is 1"),
    "a removable curvature": ("sinc", "**2 / 6", "**2 / 3", "Hessian"),
    "a value where steep": ("entr", 'value = "0"', 'value = "1"', "but it tends to 0"),
    "a missing side": ("hardshrink", "[0, 1]", "[0, 0]", "not among"),
    "a side too many": ("floor", "[0, 0]", "[0, 1]", "no side has"),
    "the side not taken": ("hardshrink", "[0, 1]", "[0, 1]\ngradient = {x = 1}", "value takes"),
    "a pole's sign": ("log", '"-inf"', '"inf"', "tends to -inf"),
    "a pole's two signs": ("reciprocal", "copysign(inf, x)", "inf", "tends to -inf"),
    "a limit at infinity": ("sigmoid", 'value = "1"', 'value = "0"', "tends to 1"),
    "a slope at infinity": ("log_sigmoid", 'value = "x"', 'value = "2 * x"', "gradient is 2"),
    "undefined for a limit": (
        "exp",
        "[[edges]]",
        '[[edges]]\nname = "far"\nat = "x == -inf"\nkind = "undefined"\nwhy = "No."\n[[edges]]',
        "has the limit 0",
    ),
    "an argument left out": ("maximum", TIE, 'args = ["x"]\nhull = [0, 1]', "leaves out"),
    "an edge that is nowhere": ("sqrt", '"x == 0"', '"x == -1"', "no sample lies on it"),
    "an edge that is hidden": ("relu6", 'at = "x == 6"', 'at = "x == 0"', "'six': no sample"),
    "an undeclared kink": ("hardswish", '"x == 3"', '"x == -3"', "edges: kink: at x = 3"),
    "an undeclared pole": ("logit", '"x == 1"', '"x == 0"', "edges: pole: at x = 1"),
    "an undeclared cone": ("hypot", '"x == 0 and y == 0"', '"false"', "edges: kink: at x = 0"),
    "a share for a loser": ("amax", '"d_v * (not leads) == 0", ', "", "no mixture"),
    "a ball for a disc": ("std", '"sum(d_v) == 0", ', "", "no mixture"),
    "a Jacobian's tangent part": (
        "quat_to_rotvec",
        "by_angle + half",
        "by_angle - half",
        "gradient: q",
    ),
    "a Jacobian's side": ("quat_to_rotvec", "- pi / 2 *", "- pi *", "not among"),
    "an empty domain": ("square", 'args = ["x"]', 'args = ["x"]\ndomain = "x > x"', "no sample"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake):
    name, right, wrong, complaint = MISTAKES[mistake]
    source = (BUILT_IN / f"{name}.toml").read_text(encoding="utf-8")
    assert source.count(right) == 1
    problems = check_spec(parse_spec(source.replace(right, wrong)))
    assert any(complaint in program for program in problems), problems


@pytest.mark.parametrize(
    "rest",
    [
        'domain = "x < 0"\nvalue = "log(1 - exp(x))"',
        'value = "abs(x)"',
        'value = "sin(x) / x"',
        'value = "sqrt(x)"',
    ],
)
def test_a_spec_of_a_value_alone_may_leave_its_edges_to_the_oracle(rest):
    assert check_spec(parse_spec(f'name = "mine"\nargs = ["x"]\n{rest}')) == []


def test_a_problem_names_the_point_and_both_numbers():
    source = 'name = "cube"\nargs = ["x"]\nvalue = "x**3"\n[gradient]\nx = "2 * x**2"'
    assert check_spec(parse_spec(source)) == [
        "gradient: x: at x = 1, it is 2, but the value's derivative is 3"
    ]
