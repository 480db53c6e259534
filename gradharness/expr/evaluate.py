"""Evaluating a graph at one point, at whatever precision the point needs."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mpmath import libmp

from gradharness.expr import arithmetic as ar
from gradharness.expr import functions
from gradharness.expr.arithmetic import NeedsPrecision, Number, OutOfReach, Raw
from gradharness.expr.graph import COMPARISONS, Node

START_PRECISION = 128
MAX_PRECISION = 16_384

Point = Sequence[Number]
T = TypeVar("T")


def exact_point(coordinates: Sequence[float]) -> list[Number]:
    return [ar.from_float(x) for x in coordinates]


class Evaluator:
    """One point at one precision. Only the branches taken are evaluated."""

    __slots__ = ("_known", "branches", "point", "precision", "tied")

    def __init__(self, point: Point, precision: int = START_PRECISION) -> None:
        self.point = point
        self.precision = precision
        self.branches: dict[Node, Any] = {}  # which way each test went; 0 on its boundary
        self.tied = False  # whether the point lies between two pieces
        self._known: dict[Node, Any] = {}

    def __call__(self, node: Node) -> Any:
        """A `Number`, or a bool for a condition."""
        result = self._known.get(node)
        if result is None:
            result = self._known[node] = _RULES[node.op](self, node)
        return result

    def _record(self, node: Node, way: Any) -> None:
        self.branches[node] = way
        self.tied = self.tied or way == 0

    def _compare(self, node: Node) -> bool:
        left, right = node.args
        order = 0 if left is right else ar.compare(self(left), self(right), self.precision)
        self._record(node, order)
        return COMPARISONS[node.payload](order, 0)

    def _signbit(self, node: Node) -> bool:
        number = self(node.args[0])
        self._record(node, ar.sign(number))
        return functions.has_sign_bit(number)

    def _floor(self, node: Node) -> Number:
        number = self(node.args[0])
        below = ar.floor(number, self.precision)
        self._record(node, 0 if below == number else below[0])
        return below

    def _max(self, node: Node) -> Number:
        numbers = [self(arg) for arg in node.args]
        best, tied = 0, False
        for index in range(1, len(numbers)):
            order = ar.compare(numbers[index], numbers[best], self.precision)
            if order > 0:
                best, tied = index, False
            tied = tied or order == 0
        self._record(node, 0 if tied else best + 1)
        return numbers[best]

    def _pick(self, node: Node) -> Number:
        contest = node.args[0]
        winner = self(contest)
        index = next(i for i, arg in enumerate(contest.args) if self(arg) is winner)
        return self(node.args[index + 1])

    def _atan2(self, node: Node) -> Number:
        y, x = self(node.args[0]), self(node.args[1])
        angle = functions.atan2(y, x, self.precision)
        self.tied = self.tied or (y == ar.ZERO and ar.sign(x) < 0)
        return angle


_RULES: dict[str, Callable[[Evaluator, Node], Any]] = {
    "variable": lambda e, n: e.point[n.payload],
    "constant": lambda e, n: ar.from_fraction(n.payload, e.precision),
    "infinity": lambda e, n: ar.from_float(n.payload),
    "pi": lambda e, n: functions.pi(e.precision),
    "neg": lambda e, n: ar.neg(e(n.args[0])),
    "add": lambda e, n: ar.add(e(n.args[0]), e(n.args[1]), e.precision),
    "mul": lambda e, n: ar.mul(e(n.args[0]), e(n.args[1]), e.precision),
    "div": lambda e, n: ar.div(e(n.args[0]), e(n.args[1]), e.precision),
    "intpow": lambda e, n: ar.integer_power(e(n.args[0]), n.payload, e.precision),
    "pow": lambda e, n: functions.power(e(n.args[0]), e(n.args[1]), e.precision),
    "call": lambda e, n: functions.apply(n.payload, e(n.args[0]), e.precision),
    "select": lambda e, n: e(n.args[1] if e(n.args[0]) else n.args[2]),
    "bool": lambda e, n: n.payload,
    "and": lambda e, n: e(n.args[0]) and e(n.args[1]),
    "or": lambda e, n: e(n.args[0]) or e(n.args[1]),
    "not": lambda e, n: not e(n.args[0]),
    "isinf": lambda e, n: ar.is_infinite(e(n.args[0])[0]),
    "atan2": Evaluator._atan2,
    "compare": Evaluator._compare,
    "signbit": Evaluator._signbit,
    "floor": Evaluator._floor,
    "max": Evaluator._max,
    "pick": Evaluator._pick,
}


def escalate(point: Point, attempt: Callable[[Evaluator], T]) -> T:
    """Repeat the attempt at higher precisions until it stops asking for more."""
    precision = START_PRECISION
    while True:
        try:
            return attempt(Evaluator(point, precision))
        except NeedsPrecision as shortfall:
            if precision >= MAX_PRECISION:
                raise OutOfReach from None
            missing = shortfall.args[0] + 32 if shortfall.args else MAX_PRECISION
            wanted = min(precision + missing, 4 * precision, MAX_PRECISION)
            precision = -(-wanted // 64) * 64
        except RecursionError:
            raise OutOfReach from None


def holds(condition: Node, point: Point) -> bool:
    return bool(escalate(point, lambda evaluate: evaluate(condition)))


def settle(number: Number, bits: int, floor: int) -> Raw:
    """The number, once it is right to `bits` bits or to within 2**floor."""
    x, error = number
    if error is None:
        return x
    if x[1] and error < x[2] + x[3] - 2:
        missing = min(error - (x[2] + x[3] - bits), error - floor)
    else:
        missing, x = error - floor, libmp.fzero
    if missing > 0:
        raise NeedsPrecision(missing)
    return x


def resolve(nodes: Sequence[Node], point: Point, bits: int, floor: int) -> list[Raw]:
    """The nodes' values, each right to `bits` bits or to within 2**floor."""
    return escalate(point, lambda evaluate: [settle(evaluate(n), bits, floor) for n in nodes])


def to_float(x: Raw, to_odd: bool = False) -> float:
    """Round once to float64, subnormals included.

    Rounding to odd keeps enough that a later rounding to a narrower format is still correct.
    """
    negative, mantissa, exponent, size = x
    if not mantissa:
        return float(libmp.to_float(x))
    if exponent + size > 1024:
        return -math.inf if negative else math.inf
    if exponent + size < -1074:
        return -0.0 if negative else 0.0
    dropped = max(size - 53, -1074 - exponent)
    if dropped > 0:
        kept, rest = divmod(mantissa, 1 << dropped)
        half = 1 << (dropped - 1)
        mantissa = kept | 1 if to_odd else kept + (rest > half or (rest == half and kept & 1))
        exponent = max(exponent + dropped, -1074)
    result = float(mantissa) * 2.0**exponent
    return -result if negative else result
