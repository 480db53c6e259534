"""What an entry of the table of primitives states."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from gradharness.exact.expr.elementary import Raw
from gradharness.exact.expr.graph import Node, mul

Derive = Callable[[Node], Node]  # the derivative by one variable


@dataclass(frozen=True)
class Operator:
    """Arithmetic, a test or a branch. `value` gets the interpreter and the node."""

    value: Callable[[Any, Node], Any]
    derivative: Callable[[Derive, Node], Node] | None = None


class Course(Enum):
    """How a function runs over its domain."""

    MONOTONE = auto()
    EVEN = auto()  # and monotone on each side of 0
    PERIODIC = auto()
    POLES = auto()  # one at each whole number up to 0, and a turn between each two
    OTHER = auto()


class Steepness(Enum):
    """A bound on the slope, by which an error in the argument grows."""

    ROOT = auto()  # below y / x
    LOGARITHM = auto()  # 1 / x
    EXPONENTIAL = auto()  # below max(1, |y|)
    LEVELLING = auto()  # below 2 / max(1, |x|), away from the end of its domain
    WAVE = auto()  # below 4
    MILD_AT_ZERO = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False)
class Function:
    """A function of one number. Its edges are the ends of its domain, `vertical` and its poles."""

    name: str
    mpmath: Callable[[Raw, int], Raw]  # at a precision; ValueError outside the domain
    slope: Callable[[Node, Node], Node] | None  # given x and y = f(x)
    steepness: Steepness = Steepness.UNKNOWN
    course: Course = Course.MONOTONE
    domain: tuple[float, float] = (-math.inf, math.inf)
    vertical: tuple[float, ...] = ()  # where the slope is infinite, within the domain
    limits: tuple[float, float] = (math.nan, math.nan)  # at -inf and +inf; NaN if there is none
    float64: Callable[[Any], Any] | None = None  # on arrays, right to 4 ULP
    polygamma: int | None = None  # its order, from -1 for lgamma
    saturates: bool = False  # it, or what is made of it, levels off exponentially fast
    any_size: bool = False  # whether a huge argument costs no more than another

    def value(self, run: Any, node: Node) -> Any:
        return run.arithmetic.call(self, run(node.args[0]))

    @property
    def derivative(self) -> Callable[[Derive, Node], Node] | None:
        slope = self.slope
        return slope and (lambda d, node: mul(slope(node.args[0], node), d(node.args[0])))
