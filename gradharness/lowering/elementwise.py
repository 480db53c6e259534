"""The mathematics of the ops that work entry by entry, under names that all tracers share."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import PI, Node, as_number
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.primitives import CALLABLE
from gradharness.lowering import entries
from gradharness.lowering.entries import compare, maximum, minimum, truth, where
from gradharness.lowering.limits import Refusal, unknown_op
from gradharness.record.model import Formula, Value


def _function(name: str) -> Callable[[Any], Node]:
    return lambda x: g.call(name, as_number(x))


sqrt, exp, log, log1p, expm1 = map(_function, ("sqrt", "exp", "log", "log1p", "expm1"))
sin, cos, erfc = map(_function, ("sin", "cos", "erfc"))


def absolute(x: Node) -> Node:
    return maximum(x, -x)


def _rest(rounded: Callable[[Node], Node], x: Node, y: Node) -> Node:
    """It tends to 0 with the divisor, but has no value there."""
    return where(compare("==", y, 0), entries.NAN, x - y * rounded(x / y))


def atan2(y: Node, x: Node) -> Node:
    return g.make("atan2", as_number(y), as_number(x))


def floor(x: Node) -> Node:
    return g.floor(as_number(x))


def trunc(x: Node) -> Node:
    return where(compare("<", x, 0), -floor(-x), floor(x))


def clip(x: Node, low: Any, high: Any) -> Node:
    return minimum(maximum(x, low), high)


def _sign(x: Node) -> Node:
    return where(compare(">", x, 0), 1, where(compare("<", x, 0), -1, 0))


def _round_half_away(x: Node) -> Node:
    return where(compare("<", x, 0), -floor(0.5 - x), floor(x + 0.5))


def _round_half_even(x: Node) -> Node:
    up = floor(x + 0.5)
    return where(compare("==", x + 0.5, up), 2 * floor(x / 2 + 0.5), up)


def _signbit(x: Node) -> Node:
    x = entries.undetached(as_number(x))
    return g.make("signbit", x) if x.variables else compare("<", x, 0)


def _is_infinite(x: Node) -> Node:
    return g.either(compare("==", x, math.inf), compare("==", x, -math.inf))


def _times_log(x: Node, logarithm: Node) -> Node:
    return where(compare("==", x, 0), 0, x * logarithm)


def _ndtr(x: Node) -> Node:
    return erfc(-x / sqrt(2)) / 2


def _tail(tail: Tail, a: Any, x: Any) -> Node:
    return g.make("tail", as_number(a), as_number(x), payload=tail)


def _incomplete_beta(a: Any, b: Any, x: Any) -> Node:
    return g.make("tail", *map(as_number, (a, b, x)), payload=Tail("beta"))


def _polygamma(order: Any, x: Any) -> Node:
    names = {g.ZERO: "digamma", g.ONE: "trigamma", g.TWO: "tetragamma"}
    if (name := names.get(as_number(order))) is None:
        raise unknown_op("polygamma", "its order is not a fixed 0, 1 or 2")
    return g.call(name, as_number(x))


def _either_but_not_both(a: Node, b: Node) -> Node:
    return where(a, g.negate(truth(b)), truth(b))


# fmt: off
FORMULAS: dict[str, Callable[..., Node]] = {
    **{name: _function(name) for name in CALLABLE},
    "neg": lambda x: -x, "add": lambda x, y: x + y, "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y, "divide": lambda x, y: x / y, "pow": lambda x, y: x**y,
    "square": lambda x: x**2, "reciprocal": lambda x: 1 / x, "rsqrt": lambda x: 1 / sqrt(x),
    "exp2": lambda x: exp(x * log(2)), "log2": lambda x: log(x) / log(2),
    "log10": lambda x: log(x) / log(10), "atan2": atan2, "hypot": lambda x, y: sqrt(x**2 + y**2),

    "sigmoid": lambda x: 1 / (1 + exp(-x)), "log_sigmoid": lambda x: -log1p(exp(-x)),
    "logaddexp": lambda x, y: log(exp(x) + exp(y)),
    "logaddexp2": lambda x, y: log(exp(x * log(2)) + exp(y * log(2))) / log(2),
    "sinc": lambda x: g.call("sinpi", x) / (PI * x) if x is not g.ZERO else g.ONE,
    "entr": lambda x: -x * log(x),
    "xlogy": lambda x, y: _times_log(x, log(y)), "xlog1py": lambda x, y: _times_log(x, log1p(y)),
    "ndtr": _ndtr, "log_ndtr": lambda x: log(_ndtr(x)),
    "gammainc": partial(_tail, Tail("gamma")), "gammaincc": partial(_tail, Tail("gamma", True)),
    "betainc": _incomplete_beta, "polygamma": _polygamma,
    "ldexp": lambda x, n: x * g.power(g.TWO, as_number(n)),
    "erfcinv": lambda x: g.call("erfinv", 1 - x),

    "abs": absolute, "sign": _sign, "signbit": _signbit,
    "copysign": lambda x, y: where(_signbit(y), -absolute(x), absolute(x)),
    "maximum": maximum, "minimum": minimum, "clip": clip, "relu": lambda x: maximum(x, 0),
    "floor": floor, "ceil": lambda x: -floor(-x), "trunc": trunc, "frac": lambda x: x - trunc(x),
    "rint": _round_half_even, "round": _round_half_away,
    "fmod": partial(_rest, trunc), "remainder": partial(_rest, floor),

    "lt": partial(compare, "<"), "le": partial(compare, "<="), "eq": partial(compare, "=="),
    "gt": partial(compare, ">"), "ge": partial(compare, ">="), "ne": partial(compare, "!="),
    "and": lambda a, b: g.both(truth(a), truth(b)), "or": lambda a, b: g.either(truth(a), truth(b)),
    "not": lambda a: g.negate(truth(a)), "xor": _either_but_not_both, "where": where,
    "isnan": lambda x: compare("!=", x, x), "isinf": _is_infinite,
    "isfinite": lambda x: g.negate(g.either(compare("!=", x, x), _is_infinite(x))),
}
# fmt: on


@cache
def takes(name: str, count: int) -> bool:
    """Whether there is a formula of this name, for so many operands."""
    try:
        return FORMULAS[name](*map(g.variable, range(count))) is not None
    except (KeyError, TypeError, Refusal):
        return False


def formula_for(name: str, operands: Sequence[Any]) -> Formula | None:
    """For an op of this name on values and numbers, if it works entry by entry."""
    is_plain = all(isinstance(x, Value | Real) for x in operands)
    return Formula(name, operands) if is_plain and takes(name, len(operands)) else None


def each(formula: str | Callable[..., Node], *arrays: Any) -> Array:
    """A formula, or the name of one, at each entry of the broadcast arrays."""
    function = FORMULAS[formula] if isinstance(formula, str) else formula
    objects = (np.asarray(array, object) for array in arrays)
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*objects), object)
