"""One entry of a traced array: a node that stands for a float, an integer or a truth value."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import FALSE, ONE, TRUE, ZERO, Node, as_number
from gradharness.exact.expr.primitives import FUNCTIONS
from gradharness.exact.expr.signs import is_never_negative, is_positive
from gradharness.floats import Format
from gradharness.lowering.finiteness import marked

# It has no real value, so whatever needs it lies outside the domain.
NAN = g.call("sqrt", g.neg(ONE))

_MOST_CASES = 65
_remembered = lru_cache(maxsize=1 << 15)


def literal(value: Any, fmt: Format | None = None) -> Node:
    """Rounded as the framework does, unless that loses it: an eps that underflows is a fault."""
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if math.isnan(value):
        return NAN
    if fmt and fmt.smallest <= abs(value) <= fmt.largest and fmt.bits < 64:
        value = float(fmt.round(value))
    return g.constant(value)


def truth(a: Node) -> Node:
    return a if a.is_condition else compare("!=", a, ZERO)


def where(test: Node, a: Any, b: Any) -> Node:
    test = truth(test)
    if all(isinstance(x, Node) and x.is_condition for x in (a, b)):
        return a if a is b else g.either(g.both(test, a), g.both(g.negate(test), b))
    return g.select(test, as_number(a), as_number(b))


def compare(symbol: str, a: Any, b: Any) -> Node:
    """Only what varies smoothly is left to be compared, since a tie stands for an edge."""
    a, b = (undetached(as_number(x)) for x in (a, b))
    if a is b:  # the usual test for NaN
        differs = marked(is_nan(a), a) if symbol not in ("<", ">") else FALSE
        return g.negate(differs) if symbol in ("==", "<=", ">=") else differs
    for side, other, mirrored in ((a, b, False), (b, a, True)):
        if side.op == "infinity":
            return _against_infinity(symbol, other, side.payload, mirrored)
    left, right = cases(a), cases(b)
    if left is None or right is None:
        return g.compare(symbol, a, b)
    holds = g.COMPARISONS[symbol]
    return any_of([g.both(left[x], right[y]) for x in left for y in right if holds(x, y)])


def _against_infinity(symbol: str, a: Node, infinity: float, mirrored: bool) -> Node:
    holds = g.COMPARISONS[symbol]
    if_finite = holds(0, infinity) if mirrored else holds(infinity, 0)
    return where(marked(is_infinite(a, infinity), a), literal(holds(0, 0)), literal(if_finite))


def any_of(tests: list[Node]) -> Node:
    return g.fold(g.either, list(dict.fromkeys(tests)) or [FALSE])


def all_of(tests: list[Node]) -> Node:
    return g.fold(g.both, list(dict.fromkeys(tests)) or [TRUE])


@_remembered
def cases(a: Node) -> dict[Fraction, Node] | None:
    """The few values that an index or a count can take, each with its condition."""
    if a.op == "constant":
        return {a.payload: TRUE}
    if a.op not in ("select", "neg", "add", "mul"):
        return None
    parts = [cases(arg) for arg in a.args if not arg.is_condition]
    if not all(parts):
        return None
    first, last = parts[0] or {}, parts[-1] or {}
    if a.op == "select":
        test = a.args[0]
        found = [(x, g.both(test, when)) for x, when in first.items()]
        found += [(x, g.both(g.negate(test), when)) for x, when in last.items()]
    elif a.op == "neg":
        found = [(-x, when) for x, when in first.items()]
    else:
        pairs = [(x, y, g.both(first[x], last[y])) for x in first for y in last]
        found = [(x + y if a.op == "add" else x * y, when) for x, y, when in pairs]
    values = dict.fromkeys(x for x, _ in found)
    if len(values) > _MOST_CASES:
        return None
    return {value: any_of([when for x, when in found if x == value]) for value in values}


def detached(entry: Node, carrier: Node = ZERO) -> Node:
    """With the carrier's derivative. What takes only a few values has none to lose."""
    return entry if cases(entry) and not carrier.variables else g.detach(entry, carrier)


@_remembered
def undetached(a: Node) -> Node:
    """The same value, for where no derivative is asked of it."""
    if a.op == "detach":
        return undetached(a.args[0])
    args = tuple(map(undetached, a.args)) if a.variables else a.args
    return a if args == a.args else g.make(a.op, *args, payload=a.payload)


@_remembered
def is_nan(a: Node) -> Node:
    """Where a function under it leaves its domain, or 0 is divided by 0."""
    if a.op == "select":
        return where(a.args[0], is_nan(a.args[1]), is_nan(a.args[2]))
    if a.is_condition or not a.args:
        return FALSE
    x, own = a.args[0], []
    if a.op == "div" and not is_positive(a.args[1]):
        own = [g.both(compare("==", a.args[1], 0), compare("==", x, 0))]
    elif a.op in FUNCTIONS or a.op == "pow":
        low, high = FUNCTIONS["sqrt" if a.op == "pow" else a.op].domain
        if low > -math.inf and not (low <= 0 and is_never_negative(x)):
            own.append(compare("<", x, low))
        if high < math.inf:
            own.append(compare(">", x, high))
        if a.op == "pow" and a.args[1].op != "constant":  # a whole exponent takes any base
            own = [g.both(test, _is_fractional(a.args[1])) for test in own]
    return any_of([*map(is_nan, a.args), *own])


def _is_fractional(a: Node) -> Node:
    if values := cases(a):
        return any_of([when for value, when in values.items() if value.denominator > 1])
    return FALSE if a.op == "floor" else g.compare("!=", a, g.floor(a))


def is_infinite(a: Node, infinity: float) -> Node:
    """Whether it is this infinity. A mask is a limit, so what no format holds counts as one."""
    if a.op in ("constant", "infinity"):
        return literal(a.payload == infinity)
    if a.op == "select":
        return where(a.args[0], *(is_infinite(side, infinity) for side in a.args[1:]))
    if a.op == "neg":
        return is_infinite(a.args[0], -infinity)
    if a.op == "log":
        return compare("==", a.args[0], 0) if infinity < 0 else is_infinite(a.args[0], infinity)
    signed = a if infinity > 0 else g.neg(a)
    beyond = g.both(g.negate(is_nan(a)), g.compare(">=", signed, g.constant(2**1024)))
    if a.op == "div" and not is_positive(a.args[1]):
        agrees = compare(">" if infinity > 0 else "<", a.args[0], 0)
        return where(compare("==", a.args[1], 0), agrees, beyond)
    return beyond


def extreme(largest: bool) -> Callable[..., Node]:
    """The maximum or the minimum of some entries."""

    def choose(*entries: Any) -> Node:
        if all(isinstance(x, Node) and x.is_condition for x in entries):
            return (any_of if largest else all_of)(list(entries))
        neutral = g.constant(-math.inf if largest else math.inf)
        numbers = [x for x in map(as_number, entries) if x is not neutral] or [neutral]
        if len(numbers) == 2 and all(map(cases, numbers)):
            return where(compare(">" if largest else "<", *numbers), *numbers)
        return (g.maximum if largest else g.minimum)(*numbers)

    return choose


maximum, minimum = extreme(True), extreme(False)
