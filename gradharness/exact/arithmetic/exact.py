"""Running a graph at one point in mpmath, at whatever precision the point needs."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from mpmath import libmp

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic.bounded import NeedsPrecision, NoValue, Number, OutOfReach
from gradharness.exact.arithmetic.multiprecision import Mpmath
from gradharness.exact.arithmetic.towers import Towers, rounded_off
from gradharness.exact.expr.elementary import Raw
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter

START_PRECISION = 128
MAX_PRECISION = 16_384
_TOWERS_FROM = 2_048  # few points get this far, so the others do not pay for them

Point = Sequence[Number]
T = TypeVar("T")


def exact_point(coordinates: Sequence[float]) -> list[Number]:
    return [ar.from_float(x) for x in coordinates]


def in_mpmath(point: Point, precision: int = START_PRECISION) -> Interpreter:
    return Interpreter(_mpmath_at(precision), point)


@cache
def _mpmath_at(precision: int) -> Mpmath:
    return Mpmath(precision) if precision < _TOWERS_FROM else Towers(precision)


def escalate(point: Point, attempt: Callable[[Interpreter], T]) -> T:
    """Repeat the attempt at higher precisions until it stops asking for more."""
    precision = START_PRECISION
    while True:
        try:
            return attempt(in_mpmath(point, precision))
        except NeedsPrecision as shortfall:
            if precision >= MAX_PRECISION:
                raise OutOfReach from None
            missing = shortfall.args[0] + 32 if shortfall.args else MAX_PRECISION
            wanted = min(precision + missing, 4 * precision, MAX_PRECISION)
            precision = -(-wanted // 64) * 64
        except OutOfReach:
            if precision >= _TOWERS_FROM:
                raise
            precision = _TOWERS_FROM
        except RecursionError:
            raise OutOfReach from None


def holds(condition: Node, point: Point) -> bool:
    return bool(escalate(point, lambda evaluate: evaluate(condition)))


def try_condition(condition: Node, coordinates: Sequence[float]) -> bool | None:
    """None where the condition has no meaning, or cannot be decided."""
    try:
        return holds(condition, exact_point(coordinates))
    except NoValue:
        return None


def settle(number: Number, bits: int, floor: int) -> Raw:
    """The number, once it is right to `bits` bits or to within 2**floor."""
    x, error = rounded_off(number)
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
