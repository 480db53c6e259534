"""The table of primitives: the value, slope, domain and edges of everything that a graph holds.

Slopes hold piece by piece. What happens between pieces is the concern of a program's edges.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import inf, nan
from typing import Any

import numpy as np
from mpmath import libmp

from gradharness.errors import UsageError
from gradharness.exact.expr import elementary, special
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import (
    HALF,
    ONE,
    PI,
    TWO,
    ZERO,
    Node,
    add,
    call,
    div,
    mul,
    neg,
    sub,
)
from gradharness.exact.expr.primitive import Course, Derive, Function, Operator, Steepness

_ROOT_PI = call("sqrt", PI)


def _quotient(numerator: Node, denominator: Node) -> Node:
    return ZERO if numerator is ZERO else div(numerator, denominator)


def _pick(contest: Node, options: Iterable[Node]) -> Node:
    """The option that stands where the winner of a `max` does."""
    options = list(options)
    return options[0] if len(set(options)) == 1 else g.make("pick", contest, *options)


def _binary(name: str, derivative: Callable[[Derive, Node, Node, Node], Node]) -> Operator:
    """The derivative gets the result, then the two arguments."""
    return Operator(
        lambda run, n: getattr(run.arithmetic, name)(run(n.args[0]), run(n.args[1])),
        lambda d, n: derivative(d, n, *n.args),
    )


def _integer_power_slope(d: Derive, node: Node) -> Node:
    (x,), exponent = node.args, node.payload
    return mul(mul(g.constant(exponent), g.power(x, g.constant(exponent - 1))), d(x))


def _power_slope(d: Derive, y: Node, a: Node, b: Node) -> Node:
    by_base = mul(mul(b, g.power(a, sub(b, ONE))), d(a))
    return add(by_base, mul(mul(y, call("log", a)), d(b)))


def _atan2_slope(d: Derive, node: Node) -> Node:
    y, x = node.args
    return _quotient(sub(mul(x, d(y)), mul(y, d(x))), add(g.square(x), g.square(y)))


def _tail_slope(d: Derive, node: Node) -> Node:
    (a, *others, x), tail = node.args, node.payload
    if tail.family == "beta":
        if d(a) is not ZERO or d(others[0]) is not ZERO:
            raise UsageError("betainc cannot be differentiated by its shapes")
        (b,) = others
        scale = call("exp", call("lgamma", a + b) - call("lgamma", a) - call("lgamma", b))
        return mul(x ** (a - 1) * (1 - x) ** (b - 1) * scale, d(x))
    if tail.by_shape == 2:
        raise UsageError("gammainc cannot be differentiated that often")
    density = call("exp", (a - 1) * call("log", x) - x - call("lgamma", a))
    by_x = density * (call("log", x) - call("digamma", a)) if tail.by_shape else density
    by_a = g.make("tail", a, x, payload=tail._replace(by_shape=tail.by_shape + 1))
    return add(mul(by_a, d(a)), mul(neg(by_x) if tail.is_upper else by_x, d(x)))


_OPERATORS = {
    "variable": Operator(lambda run, n: run.point[n.payload], lambda d, n: ONE),
    "constant": Operator(lambda run, n: run.arithmetic.constant(n.payload)),
    "infinity": Operator(lambda run, n: run.arithmetic.infinity(n.payload)),
    "pi": Operator(lambda run, n: run.arithmetic.pi()),
    "neg": Operator(
        lambda run, n: run.arithmetic.neg(run(n.args[0])), lambda d, n: neg(d(n.args[0]))
    ),
    "add": _binary("add", lambda d, y, a, b: add(d(a), d(b))),
    "mul": _binary("mul", lambda d, y, a, b: add(mul(d(a), b), mul(a, d(b)))),
    "div": _binary("div", lambda d, y, a, b: _quotient(sub(d(a), mul(y, d(b))), b)),
    "pow": _binary("power", _power_slope),
    "intpow": Operator(
        lambda run, n: run.arithmetic.integer_power(run(n.args[0]), n.payload), _integer_power_slope
    ),
    "tail": Operator(
        lambda run, n: run.arithmetic.tail(n.payload, [*map(run, n.args)]), _tail_slope
    ),
    # Their edges are where a test is tied, which the interpreter records.
    "atan2": Operator(lambda run, n: run.atan2(n), _atan2_slope),
    "floor": Operator(lambda run, n: run.floor(n), lambda d, n: ZERO),
    "max": Operator(lambda run, n: run.maximum(n), lambda d, n: _pick(n, map(d, n.args))),
    "pick": Operator(lambda run, n: run.pick(n), lambda d, n: _pick(n.args[0], map(d, n.args[1:]))),
    "select": Operator(
        lambda run, n: run.branch(*n.args), lambda d, n: g.select(n.args[0], *map(d, n.args[1:]))
    ),
    "detach": Operator(lambda run, n: run(n.args[0]), lambda d, n: d(n.args[1])),
    # Conditions
    "bool": Operator(lambda run, n: n.payload),
    "compare": Operator(lambda run, n: run.compare(n)),
    "signbit": Operator(lambda run, n: run.sign_bit(n)),
    "isinf": Operator(lambda run, n: run.arithmetic.is_infinite(run(n.args[0]))),
    "and": Operator(lambda run, n: run.branch(n.args[0], n.args[1], g.FALSE)),
    "or": Operator(lambda run, n: run.branch(n.args[0], g.TRUE, n.args[1])),
    "not": Operator(lambda run, n: run.branch(n.args[0], g.FALSE, g.TRUE)),
}


def _bell(x: Node) -> Node:
    return div(mul(TWO, call("exp", neg(g.square(x)))), _ROOT_PI)


def _over_root(x: Node) -> Node:
    return div(ONE, call("sqrt", x))


def _less_scaling(slope: Node, x: Node, y: Node) -> Node:
    """The slope of a function that is scaled by exp(-|x|)."""
    return sub(slope, mul(div(x, g.absolute(x)), y))


def _special(name: str, slope: Any, *bounds: Any, **facts: Any) -> Function:
    return Function(name, special.on_raw_numbers(name), slope, *bounds, **facts)


def _gamma(name: str, derivative: str, order: int, limit: float) -> Function:
    return _special(name, lambda x, y: call(derivative, x), course=Course.POLES,
                    limits=(nan, limit), polygamma=order)  # fmt: skip


ROOT, LOGARITHM, EXPONENTIAL, LEVELLING, WAVE, MILD_AT_ZERO, _ = Steepness
_UNBOUNDED = (-inf, inf)

# fmt: off
_FUNCTIONS = (
    Function("sqrt", libmp.mpf_sqrt, lambda x, y: div(HALF, y), ROOT,
             domain=(0, inf), limits=(nan, inf), float64=np.sqrt, any_size=True),
    Function("cbrt", elementary.cbrt, lambda x, y: div(ONE, mul(g.constant(3), g.square(y))), ROOT,
             vertical=(0,), limits=_UNBOUNDED, float64=np.cbrt, any_size=True),
    Function("exp", libmp.mpf_exp, lambda x, y: y, EXPONENTIAL, limits=(0, inf), float64=np.exp,
             saturates=True),
    Function("expm1", elementary.expm1, lambda x, y: call("exp", x), EXPONENTIAL,
             limits=(-1, inf), float64=np.expm1, saturates=True),
    Function("log", elementary.log, lambda x, y: div(ONE, x), LOGARITHM,
             domain=(0, inf), limits=(nan, inf), float64=np.log, any_size=True),
    Function("log1p", elementary.log1p, lambda x, y: div(ONE, add(ONE, x)), LEVELLING,
             domain=(-1, inf), limits=(nan, inf), float64=np.log1p, any_size=True),

    Function("sin", libmp.mpf_sin, lambda x, y: call("cos", x), WAVE, Course.PERIODIC),
    Function("cos", libmp.mpf_cos, lambda x, y: neg(call("sin", x)), WAVE, Course.PERIODIC),
    Function("tan", libmp.mpf_tan, lambda x, y: add(ONE, g.square(y)), MILD_AT_ZERO,
             Course.PERIODIC),
    Function("sinpi", libmp.mpf_sin_pi, lambda x, y: mul(PI, call("cospi", x)), WAVE,
             Course.PERIODIC),
    Function("cospi", libmp.mpf_cos_pi, lambda x, y: neg(mul(PI, call("sinpi", x))), WAVE,
             Course.PERIODIC),
    Function("asin", libmp.mpf_asin, lambda x, y: _over_root(sub(ONE, g.square(x))), MILD_AT_ZERO,
             domain=(-1, 1), float64=np.arcsin),
    Function("acos", libmp.mpf_acos, lambda x, y: neg(_over_root(sub(ONE, g.square(x)))),
             MILD_AT_ZERO, domain=(-1, 1), float64=np.arccos),
    Function("atan", libmp.mpf_atan, lambda x, y: div(ONE, add(ONE, g.square(x))), LEVELLING,
             float64=np.arctan, any_size=True),

    _special("trisect", lambda x, y: div(ONE, sub(mul(g.constant(12), g.square(y)), g.constant(3))),
             domain=(-1, inf), limits=(nan, inf)),

    Function("sinh", libmp.mpf_sinh, lambda x, y: call("cosh", x), EXPONENTIAL,
             limits=_UNBOUNDED, float64=np.sinh, saturates=True),
    Function("cosh", libmp.mpf_cosh, lambda x, y: call("sinh", x), EXPONENTIAL, Course.EVEN,
             limits=(inf, inf), float64=np.cosh, saturates=True),
    Function("tanh", libmp.mpf_tanh, lambda x, y: div(ONE, g.square(call("cosh", x))), LEVELLING,
             limits=(-1, 1), float64=np.tanh, saturates=True),
    Function("asinh", libmp.mpf_asinh, lambda x, y: _over_root(add(g.square(x), ONE)), LEVELLING,
             limits=_UNBOUNDED, float64=np.arcsinh, any_size=True),
    Function("acosh", elementary.acosh, lambda x, y: _over_root(sub(g.square(x), ONE)),
             domain=(1, inf), limits=(nan, inf), float64=np.arccosh, any_size=True),
    Function("atanh", libmp.mpf_atanh, lambda x, y: div(ONE, sub(ONE, g.square(x))), MILD_AT_ZERO,
             domain=(-1, 1), float64=np.arctanh),

    _special("erf", lambda x, y: _bell(x), LEVELLING, limits=(-1, 1), saturates=True),
    _special("erfc", lambda x, y: neg(_bell(x)), MILD_AT_ZERO, limits=(2, 0), saturates=True),
    _special("erfcx", lambda x, y: mul(TWO, sub(mul(x, y), div(ONE, _ROOT_PI))), limits=(inf, 0)),
    _special("erfinv", lambda x, y: div(ONE, _bell(y)), domain=(-1, 1)),
    _special("ndtri",
             lambda x, y: mul(call("sqrt", mul(TWO, PI)), call("exp", mul(HALF, g.square(y)))),
             domain=(0, 1)),

    _gamma("lgamma", "digamma", order=-1, limit=inf),
    _gamma("digamma", "trigamma", order=0, limit=inf),
    _gamma("trigamma", "tetragamma", order=1, limit=0),
    _gamma("tetragamma", "pentagamma", order=2, limit=0),
    _gamma("pentagamma", "hexagamma", order=3, limit=0),
    _special("hexagamma", None, course=Course.POLES, limits=(nan, 0)),

    _special("i0", lambda x, y: call("i1", x), course=Course.EVEN, limits=(inf, inf)),
    _special("i1", lambda x, y: sub(call("i0", x), div(y, x)), limits=_UNBOUNDED),
    _special("i0e", lambda x, y: _less_scaling(call("i1e", x), x, y),
             course=Course.EVEN, limits=(0, 0)),
    _special("i1e", lambda x, y: _less_scaling(sub(call("i0e", x), div(y, x)), x, y),
             course=Course.OTHER, limits=(0, 0)),
)
# fmt: on

FUNCTIONS = {function.name: function for function in _FUNCTIONS}
PRIMITIVES: dict[str, Operator | Function] = {**_OPERATORS, **FUNCTIONS}

# The functions that a formula may call. The others serve as derivatives, or within matrices.py.
CALLABLE = tuple(name for name in FUNCTIONS if name not in ("pentagamma", "hexagamma", "trisect"))


def differentiator(index: int) -> Derive:
    """Derivatives by one variable, remembered so that shared nodes stay shared."""
    known: dict[Node, Node] = {}

    def derive(node: Node) -> Node:
        if not node.variables >> index & 1:
            return ZERO
        if node not in known:
            derivative = PRIMITIVES[node.op].derivative
            if derivative is None:
                raise UsageError(f"{node.op} cannot be differentiated that often")
            known[node] = derivative(derive, node)
        return known[node]

    return derive


@lru_cache(maxsize=1 << 14)
def slope_by(node: Node, arg: Node) -> Node:
    """The derivative of a node by one of its own arguments."""
    derivative = PRIMITIVES[node.op].derivative
    return derivative(lambda other: ONE if other is arg else ZERO, node) if derivative else ZERO


def calls(roots: Iterable[Node], *courses: Course) -> list[Node]:
    """The calls, under the roots, of functions that run in one of these ways."""
    return [n for n in g.walk(roots) if n.op in FUNCTIONS and FUNCTIONS[n.op].course in courses]
