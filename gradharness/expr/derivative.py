"""Symbolic differentiation, piece by piece. What happens between pieces is the edges' concern."""

from collections.abc import Callable

from gradharness.errors import UsageError
from gradharness.expr import graph as g
from gradharness.expr.graph import (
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
    square,
    sub,
)

_ROOT_PI = call("sqrt", PI)


def _bell(x: Node) -> Node:
    return div(mul(TWO, call("exp", neg(square(x)))), _ROOT_PI)


def _i1_slope(x: Node, i0: Node, i1: Node) -> Node:
    return sub(i0, div(i1, x))


def _sign(x: Node) -> Node:
    return div(x, g.absolute(x))


# The slope of y = f(x), given x and y.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "sqrt": lambda x, y: div(HALF, y),
    "cbrt": lambda x, y: div(ONE, mul(g.constant(3), square(y))),
    "exp": lambda x, y: y,
    "expm1": lambda x, y: call("exp", x),
    "log": lambda x, y: div(ONE, x),
    "log1p": lambda x, y: div(ONE, add(ONE, x)),
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: neg(call("sin", x)),
    "tan": lambda x, y: add(ONE, square(y)),
    "sinpi": lambda x, y: mul(PI, call("cospi", x)),
    "cospi": lambda x, y: neg(mul(PI, call("sinpi", x))),
    "asin": lambda x, y: div(ONE, call("sqrt", sub(ONE, square(x)))),
    "acos": lambda x, y: neg(div(ONE, call("sqrt", sub(ONE, square(x))))),
    "atan": lambda x, y: div(ONE, add(ONE, square(x))),
    "sinh": lambda x, y: call("cosh", x),
    "cosh": lambda x, y: call("sinh", x),
    "tanh": lambda x, y: div(ONE, square(call("cosh", x))),
    "asinh": lambda x, y: div(ONE, call("sqrt", add(square(x), ONE))),
    "acosh": lambda x, y: div(ONE, call("sqrt", sub(square(x), ONE))),
    "atanh": lambda x, y: div(ONE, sub(ONE, square(x))),
    "erf": lambda x, y: _bell(x),
    "erfc": lambda x, y: neg(_bell(x)),
    "erfcx": lambda x, y: mul(TWO, sub(mul(x, y), div(ONE, _ROOT_PI))),
    "erfinv": lambda x, y: div(ONE, _bell(y)),
    "ndtri": lambda x, y: mul(call("sqrt", mul(TWO, PI)), call("exp", mul(HALF, square(y)))),
    "lgamma": lambda x, y: call("digamma", x),
    "digamma": lambda x, y: call("trigamma", x),
    "trigamma": lambda x, y: call("tetragamma", x),
    "tetragamma": lambda x, y: call("pentagamma", x),
    "i0": lambda x, y: call("i1", x),
    "i1": lambda x, y: _i1_slope(x, call("i0", x), y),
    "i0e": lambda x, y: sub(call("i1e", x), mul(_sign(x), y)),
    "i1e": lambda x, y: sub(_i1_slope(x, call("i0e", x), y), mul(_sign(x), y)),
}

# The functions that a spec may call: the rest serve as their derivatives only.
CALLABLE = tuple(name for name in _SLOPES if name != "tetragamma")


class Differentiator:
    """Derivatives by one variable, remembered so that shared nodes stay shared."""

    def __init__(self, index: int) -> None:
        self._bit = 1 << index
        self._known: dict[Node, Node] = {}

    def of(self, node: Node) -> Node:
        if not node.variables & self._bit:
            return ZERO
        if node not in self._known:
            self._known[node] = self._derive(node)
        return self._known[node]

    def _derive(self, node: Node) -> Node:
        d = self.of
        match node.op, node.args:
            case "variable", _:
                return ONE
            case "floor", _:
                return ZERO
            case "neg", (a,):
                return neg(d(a))
            case "add", (a, b):
                return add(d(a), d(b))
            case "mul", (a, b):
                return add(mul(d(a), b), mul(a, d(b)))
            case "div", (a, b):
                return _quotient(sub(d(a), mul(node, d(b))), b)
            case "intpow", (a,):
                lowered = g.power(a, g.constant(node.payload - 1))
                return mul(mul(g.constant(node.payload), lowered), d(a))
            case "pow", (a, b):
                by_base = mul(mul(b, g.power(a, sub(b, ONE))), d(a))
                return add(by_base, mul(mul(node, call("log", a)), d(b)))
            case "atan2", (y, x):
                return _quotient(sub(mul(x, d(y)), mul(y, d(x))), add(square(x), square(y)))
            case "call", (a,) if node.payload in _SLOPES:
                return mul(_SLOPES[node.payload](a, node), d(a))
            case "select", (condition, a, b):
                return g.select(condition, d(a), d(b))
            case "max", candidates:
                return _pick(node, [d(candidate) for candidate in candidates])
            case "pick", (contest, *options):
                return _pick(contest, [d(option) for option in options])
        raise UsageError(f"{node.payload or node.op} cannot be differentiated that often")


def _quotient(numerator: Node, denominator: Node) -> Node:
    return ZERO if numerator is ZERO else div(numerator, denominator)


def _pick(contest: Node, options: list[Node]) -> Node:
    """The option that stands where the winner of a `max` does."""
    return options[0] if len(set(options)) == 1 else g.make("pick", contest, *options)
