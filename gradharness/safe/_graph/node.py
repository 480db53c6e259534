"""The nodes of a graph, and the folding of constants as they are built."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np


@dataclass(frozen=True)
class Precision:
    """A format to compute in."""

    bits: int
    digits: int
    max_exponent: int
    largest_result: float  # of the dtype that results are rounded to

    @property
    def eps(self) -> float:
        return 2.0 ** (1 - self.digits)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @property
    def largest(self) -> float:
        return (2 - self.eps) * 2.0**self.max_exponent

    def round(self, value: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(value)) if self.bits == 32 else value


DOUBLE = Precision(64, 53, 1023, (2 - 2.0**-52) * 2.0**1023)
_BY_DTYPE = {
    "float16": Precision(32, 24, 127, 65504),
    "bfloat16": Precision(32, 24, 127, (2 - 2.0**-7) * 2.0**127),
    "float32": Precision(32, 24, 127, (2 - 2.0**-23) * 2.0**127),
    "float64": DOUBLE,
}


def precision_for(dtype: str) -> Precision:
    """Whatever is narrower than float32 is computed in float32."""
    return _BY_DTYPE.get(dtype, _BY_DTYPE["float32"])


def _operator(op: str) -> Callable[[SafeNode, Operand], SafeNode]:
    return lambda node, other: apply(op, node, other)


def _comparison(op: str) -> Callable[[SafeNode, Operand], SafeNode]:
    return lambda node, other: compare(op, node, other)


@dataclass(eq=False, repr=False, slots=True)
class SafeNode:
    """One number or condition for each sample, or one for each entry of a sample's vector.

    Literals and parameters are `exact`: float64, until they meet a node that is not.
    """

    op: str
    operands: tuple[SafeNode, ...] = ()
    detail: Any = None
    precision: Precision = DOUBLE
    exact: bool = False
    is_vector: bool = False

    @property
    def constant(self) -> Any:
        """The value, if it is known while tracing."""
        return self.detail if self.op == "constant" else None

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch in Python: use where, & and |")

    __add__ = __radd__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = __rmul__ = _operator("mul")
    __truediv__ = _operator("div")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __lt__ = _comparison("lt")
    __le__ = _comparison("le")
    __gt__ = _comparison("gt")
    __ge__ = _comparison("ge")

    def __eq__(self, other: Operand) -> SafeNode:  # type: ignore[override]
        return compare("eq", self, other)

    def __ne__(self, other: Operand) -> SafeNode:  # type: ignore[override]
        return ~compare("eq", self, other)

    def __rsub__(self, other: Operand) -> SafeNode:
        return apply("sub", other, self)

    def __rtruediv__(self, other: Operand) -> SafeNode:
        return apply("div", other, self)

    def __neg__(self) -> SafeNode:
        return apply("neg", self)

    def __abs__(self) -> SafeNode:
        return apply("abs", self)

    def __invert__(self) -> SafeNode:
        return apply("not", self)


Operand: TypeAlias = SafeNode | float


def lift(value: Operand) -> SafeNode:
    if isinstance(value, SafeNode):
        return value
    return SafeNode("constant", (), value if isinstance(value, bool) else float(value), exact=True)


CONDITIONS = frozenset({"lt", "le", "gt", "ge", "eq", "and", "or", "not"})
REDUCTIONS = frozenset({"sum", "prod", "amax"})


def rounded(value: Operand, precision: Precision) -> SafeNode:
    """A literal or parameter as a number of this precision."""
    node = lift(value)
    if not node.exact or node.op in CONDITIONS or isinstance(node.constant, bool):
        return node
    if node.op == "constant":
        return SafeNode("constant", (), precision.round(node.detail), precision)
    return SafeNode("narrow", (node,), None, precision)


def widened(node: SafeNode) -> SafeNode:
    if node.op == "constant":
        return lift(node.detail)
    return SafeNode("widen", (node,), exact=True)


def apply(op: str, *values: Operand, detail: Any = None) -> SafeNode:
    operands = tuple(map(lift, values))
    inexact = [operand for operand in operands if not operand.exact]
    precision = inexact[0].precision if inexact else DOUBLE
    if inexact:
        operands = tuple(rounded(operand, precision) for operand in operands)
    if op in _FOLDS and all(operand.op == "constant" for operand in operands):
        with np.errstate(all="ignore"):
            result = _FOLDS[op](*(np.array(operand.detail) for operand in operands)).item()
        return rounded(result, precision) if inexact else lift(result)
    if (simpler := _simplify(op, operands)) is not None:
        return simpler
    is_vector = op == "spread" or (op not in REDUCTIONS and any(o.is_vector for o in operands))
    return SafeNode(op, operands, detail, precision, not inexact, is_vector)


_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq"}


def compare(op: str, left: Operand, right: Operand) -> SafeNode:
    """A comparison with a literal or parameter is with its float64 value, not its rounding."""
    x, bound = lift(left), lift(right)
    if x.exact and not bound.exact:
        return compare(_MIRRORED[op], bound, x)
    if x.exact or not bound.exact or x.precision is DOUBLE:
        return apply(op, x, bound)
    nearest = rounded(bound, x.precision)
    holds_at_nearest = apply(op, widened(nearest), bound)
    if op == "eq":
        return apply("eq", x, nearest) & holds_at_nearest
    strictly, loosely = apply(op[0] + "t", x, nearest), apply(op[0] + "e", x, nearest)
    if holds_at_nearest.op == "constant":
        return loosely if holds_at_nearest.detail else strictly
    return strictly | (loosely & holds_at_nearest)


_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", *_MIRRORED)},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sqrt": np.sqrt,
    "asin": np.arcsin,
}


def _simplify(op: str, operands: tuple[SafeNode, ...]) -> SafeNode | None:
    """Only rewrites that change no bit of any result."""
    if op == "where" and operands[0].op == "constant":
        return operands[1] if operands[0].detail else operands[2]
    if op in ("and", "or", "mul"):
        for known, other in (operands, operands[::-1]):
            if known.op == "constant" and op != "mul":
                return other if known.detail == (op == "and") else known
            if known.constant == 1:
                return other
    if op == "div" and operands[1].constant == 1:
        return operands[0]
    if op == "neg" and operands[0].op == "neg":
        return operands[0].operands[0]
    return None


def in_order(
    roots: Iterable[SafeNode], sources: Callable[[SafeNode], Iterable[SafeNode]]
) -> Iterator[SafeNode]:
    """Every node that the roots need, each after its sources. Graphs are too deep to recurse."""
    seen: set[SafeNode] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((source, False) for source in list(sources(node))[::-1])
