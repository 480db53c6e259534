"""The one interpreter: it runs a graph at a point, in any arithmetic."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Protocol

from gradharness.exact.expr.graph import COMPARISONS, Node
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Function
from gradharness.exact.expr.primitives import PRIMITIVES

_VALUES = {name: primitive.value for name, primitive in PRIMITIVES.items()}


class Arithmetic(Protocol):
    """A kind of number. Where it cannot decide a test it raises, or gives NaN for that entry.

    A *side* tells which piece a test leads to, and is 0 on the boundary between two.
    """

    def constant(self, number: Fraction) -> Any: ...
    def infinity(self, signed: float) -> Any: ...
    def pi(self) -> Any: ...
    def neg(self, a: Any) -> Any: ...
    def add(self, a: Any, b: Any) -> Any: ...
    def mul(self, a: Any, b: Any) -> Any: ...
    def div(self, a: Any, b: Any) -> Any: ...
    def integer_power(self, a: Any, exponent: int) -> Any: ...
    def power(self, a: Any, b: Any) -> Any: ...
    def call(self, function: Function, a: Any) -> Any: ...
    def tail(self, tail: Tail, args: Sequence[Any]) -> Any: ...
    def is_infinite(self, a: Any) -> Any: ...

    def order(self, a: Any, b: Any) -> Any:
        """The sign of a - b."""

    def sign_bit(self, a: Any) -> tuple[Any, Any]:
        """Whether it is set, and the side."""

    def floor(self, a: Any) -> tuple[Any, Any]:
        """The number, and the side."""

    def atan2(self, y: Any, x: Any) -> tuple[Any, Any]:
        """The angle, and the side: 0 on the cut."""

    def maximum(self, numbers: Sequence[Any]) -> tuple[Any, Any, Any]:
        """The largest, its index, and the side."""

    def choose(self, index: Any, options: Sequence[Node], run: Callable[[Node], Any]) -> Any:
        """Run the option at an index, or at a truth value."""


class Interpreter:
    """Gives each node's number, or its truth value, once."""

    __slots__ = ("arithmetic", "cuts", "known", "point", "sides", "winners")

    def __init__(self, arithmetic: Arithmetic, point: Sequence[Any]) -> None:
        self.arithmetic, self.point = arithmetic, point
        self.sides: dict[Node, Any] = {}  # of each test made so far
        self.cuts: list[Any] = []  # the sides of `atan2`, whose pieces meet smoothly elsewhere
        self.known: dict[Node, Any] = {}
        self.winners: dict[Node, Any] = {}  # of each `max`, by index

    def __call__(self, node: Node) -> Any:
        known = self.known
        result = known.get(node)
        if result is not None:
            return result
        op = node.op
        if op == "mul" or op == "add":  # most of a graph, so they skip the table and a call or two
            left, right = node.args
            a = self(left) if (a := known.get(left)) is None else a
            b = self(right) if (b := known.get(right)) is None else b
            result = self.arithmetic.mul(a, b) if op == "mul" else self.arithmetic.add(a, b)
        else:
            result = _VALUES[op](self, node)
        known[node] = result
        return result

    @property
    def tied(self) -> bool:
        """Whether the one point lies between two pieces."""
        return 0 in self.sides.values() or 0 in self.cuts

    def branch(self, condition: Node, then: Node, otherwise: Node) -> Any:
        return self.arithmetic.choose(self(condition), (otherwise, then), self)

    def compare(self, node: Node) -> Any:
        left, right = node.args
        side = 0 if left is right else self.arithmetic.order(self(left), self(right))
        self.sides[node] = side
        return COMPARISONS[node.payload](side, 0) + 0 * side  # an undecided side stays NaN

    def sign_bit(self, node: Node) -> Any:
        is_set, self.sides[node] = self.arithmetic.sign_bit(self(node.args[0]))
        return is_set

    def floor(self, node: Node) -> Any:
        below, self.sides[node] = self.arithmetic.floor(self(node.args[0]))
        return below

    def atan2(self, node: Node) -> Any:
        angle, side = self.arithmetic.atan2(*map(self, node.args))
        self.cuts.append(side)
        return angle

    def maximum(self, node: Node) -> Any:
        numbers = [self(arg) for arg in node.args]
        largest, self.winners[node], self.sides[node] = self.arithmetic.maximum(numbers)
        return largest

    def pick(self, node: Node) -> Any:
        contest = node.args[0]
        self(contest)
        return self.arithmetic.choose(self.winners[contest], node.args[1:], self)
