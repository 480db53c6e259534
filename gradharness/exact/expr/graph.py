"""A shared graph of scalar operations. Equal subexpressions are one node.

Only rewrites that hold at every point are made here. That is why this is not sympy, whose
automatic simplification moves edges and evaluates whatever constant it is given.
"""

import hashlib
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any
from weakref import WeakValueDictionary

from gradharness.errors import UsageError

MAX_CONSTANT_BITS = 100_000
MAX_DEPTH = 400  # of a derivative too; it keeps recursion within Python's limit

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_CONDITIONS = frozenset({"bool", "compare", "and", "or", "not", "signbit", "isinf"})
_TOTAL = _CONDITIONS | {"variable", "constant", "neg", "add", "mul", "intpow", "max", "select"}


class Node:
    __slots__ = ("__weakref__", "args", "depth", "op", "payload", "variables")

    def __init__(self, op: str, args: tuple["Node", ...], payload: Any) -> None:
        self.op = op
        self.args = args
        self.payload = payload
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        self.variables: int = 1 << payload if op == "variable" else 0  # a bit for each
        for arg in args:
            self.variables |= arg.variables

    @property
    def is_condition(self) -> bool:
        return self.op in _CONDITIONS

    # With these, numpy broadcasts arithmetic over arrays of nodes.

    def __neg__(self) -> "Node":
        return neg(as_number(self))

    def __add__(self, other: Any) -> Any:
        return _operate(add, self, other)

    def __radd__(self, other: Any) -> Any:
        return _operate(add, other, self)

    def __sub__(self, other: Any) -> Any:
        return _operate(sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _operate(sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return _operate(_product, self, other)

    def __rmul__(self, other: Any) -> Any:
        return _operate(_product, other, self)

    def __truediv__(self, other: Any) -> Any:
        return _operate(div, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _operate(div, other, self)

    def __pow__(self, other: Any) -> Any:
        return _operate(power, self, other)


def as_number(value: "Node | Fraction | float") -> Node:
    """A condition counts as 1 or 0."""
    if not isinstance(value, Node):
        return constant(value)
    return select(value, ONE, ZERO) if value.is_condition else value


def _operate(combine: Callable[[Node, Node], Node], a: Any, b: Any) -> Any:
    if not all(isinstance(x, Node | Fraction | float | int) for x in (a, b)):
        return NotImplemented
    return combine(as_number(a), as_number(b))


def _product(a: Node, b: Node) -> Node:
    """Unlike `mul`, it keeps the domain of a factor that is multiplied by 0."""
    if ZERO in (a, b) and any(node.op not in _TOTAL for node in walk([a, b])):
        return make("mul", a, b)
    return mul(a, b)


_NODES: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def make(op: str, *args: Node, payload: Any = None) -> Node:
    key = (op, args, payload)
    node = _NODES.get(key)
    if node is None:
        node = Node(op, args, payload)
        if node.depth > MAX_DEPTH:
            raise UsageError("the formula is nested too deeply to evaluate and differentiate")
        _NODES[key] = node
    return node


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _check_size(bits: int) -> None:
    if bits > MAX_CONSTANT_BITS:
        raise UsageError(f"a constant is larger than the limit of {MAX_CONSTANT_BITS:,} bits")


def constant(number: Fraction | float) -> Node:
    if isinstance(number, float) and math.isinf(number):
        return make("infinity", payload=number)
    exact = Fraction(number)
    _check_size(_bits(exact))
    return make("constant", payload=exact)


def variable(index: int) -> Node:
    return make("variable", payload=index)


ZERO, ONE, TWO, HALF = (constant(number) for number in (0, 1, 2, 0.5))
PI = make("pi")
TRUE, FALSE = make("bool", payload=True), make("bool", payload=False)


def _constants(*nodes: Node) -> bool:
    return all(node.op == "constant" for node in nodes)


def neg(a: Node) -> Node:
    if a.op in ("constant", "infinity"):
        return constant(-a.payload)
    return a.args[0] if a.op == "neg" else make("neg", a)


def add(a: Node, b: Node) -> Node:
    if _constants(a, b):
        return constant(a.payload + b.payload)
    return b if a is ZERO else a if b is ZERO else make("add", a, b)


def sub(a: Node, b: Node) -> Node:
    return add(a, neg(b))


def mul(a: Node, b: Node) -> Node:
    if _constants(a, b):
        return constant(a.payload * b.payload)
    if b.op == "constant":
        a, b = b, a
    if a is ZERO:
        return ZERO
    if a.op == "constant" and a.payload.denominator.bit_count() > 1:
        # 0.1 has no binary form, but x / 10 can come out exact.
        return make("div", mul(constant(a.payload.numerator), b), constant(a.payload.denominator))
    return b if a is ONE else make("mul", a, b)


def div(a: Node, b: Node) -> Node:
    if b.op == "constant" and b is not ZERO:
        return mul(constant(1 / b.payload), a)
    return make("div", a, b)


def power(a: Node, b: Node) -> Node:
    if b.op != "constant":
        return make("pow", a, b)
    exponent = b.payload
    if abs(exponent) > MAX_CONSTANT_BITS:
        raise UsageError(f"an exponent is larger than the limit of {MAX_CONSTANT_BITS:,}")
    if exponent.denominator == 2:
        return power(call("sqrt", a), constant(exponent.numerator))
    if exponent.denominator != 1:
        return make("pow", a, b)
    if a.op == "constant" and (a is not ZERO or exponent >= 0):
        _check_size((_bits(a.payload) - 1) * abs(exponent.numerator))
        return constant(a.payload**exponent.numerator)
    if exponent < 0:
        return div(ONE, power(a, neg(b)))
    return ONE if b is ZERO else a if b is ONE else make("intpow", a, payload=exponent.numerator)


def square(a: Node) -> Node:
    return power(a, TWO)


def call(name: str, a: Node) -> Node:
    return make(name, a)


def fold(combine: Callable[[Node, Node], Node], nodes: Sequence[Node]) -> Node:
    """Combine as a balanced tree, which stays shallow."""
    if len(nodes) == 1:
        return nodes[0]
    middle = len(nodes) // 2
    return combine(fold(combine, nodes[:middle]), fold(combine, nodes[middle:]))


def maximum(*nodes: Node) -> Node:
    distinct = tuple(dict.fromkeys(nodes))
    if _constants(*distinct):
        return constant(max(node.payload for node in distinct))
    return distinct[0] if len(distinct) == 1 else make("max", *distinct)


def minimum(*nodes: Node) -> Node:
    return neg(maximum(*map(neg, nodes)))


def absolute(a: Node) -> Node:
    return maximum(a, neg(a))


def floor(a: Node) -> Node:
    return constant(math.floor(a.payload)) if _constants(a) else make("floor", a)


def compare(symbol: str, a: Node, b: Node) -> Node:
    if _constants(a, b):
        return TRUE if COMPARISONS[symbol](a.payload, b.payload) else FALSE
    return make("compare", a, b, payload=symbol)


def both(a: Node, b: Node) -> Node:
    if FALSE in (a, b):
        return FALSE
    return b if a is TRUE else a if b is TRUE else make("and", a, b)


def either(a: Node, b: Node) -> Node:
    if TRUE in (a, b):
        return TRUE
    return b if a is FALSE else a if b is FALSE else make("or", a, b)


def negate(a: Node) -> Node:
    return FALSE if a is TRUE else TRUE if a is FALSE else make("not", a)


def select(condition: Node, a: Node, b: Node) -> Node:
    if condition is TRUE or a is b:
        return a
    return b if condition is FALSE else make("select", condition, a, b)


def detach(value: Node, carrier: Node = ZERO) -> Node:
    """The value of one node, with the derivative of another."""
    if value is carrier or value.is_condition or not (value.variables or carrier.variables):
        return value
    return make("detach", value.args[0] if value.op == "detach" else value, carrier)


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node under the roots once, in a fixed order."""
    seen: set[Node] = set()
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending.extend(reversed(node.args))


def fingerprint(roots: Iterable[Node]) -> str:
    """Equal for equal graphs, in any process."""
    roots = list(roots)
    numbers = {node: number for number, node in enumerate(walk(roots))}
    # A constant may have too many digits for `repr`.
    rows = [
        (n.op, [*map(hex, n.payload.as_integer_ratio())] if n.op == "constant" else n.payload)
        for n in numbers
    ]
    links = [[numbers[arg] for arg in args] for args in (roots, *(n.args for n in numbers))]
    return hashlib.sha256(repr((rows, links)).encode()).hexdigest()[:24]
