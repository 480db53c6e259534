"""Interval arithmetic in mpmath, to show that a whole stretch of inputs holds no edge."""

import math
from enum import Enum
from typing import Any, NamedTuple

from mpmath import libmp
from mpmath.libmp import finf, fninf, fone, fzero, mpf_gt, mpf_le, mpf_lt

from gradharness.expr import functions
from gradharness.expr.arithmetic import NotReal, NoValue, Raw, is_infinite
from gradharness.expr.evaluate import to_float
from gradharness.expr.graph import COMPARISONS, Node
from gradharness.spec.problem import Problem

Interval = tuple[Raw, Raw]

# Enough to tell 1 + x from 1 at the smallest float32.
_BITS = 192
_EVERYTHING = (fninf, finf)

_FALLING = frozenset({"acos", "erfc", "erfcx"})
_EVEN = frozenset({"cosh", "i0", "i0e"})
_WITH_POLES = frozenset({"lgamma", "digamma", "trigamma", "tetragamma", "pentagamma"})
_RISING = frozenset(
    {"sqrt", "cbrt", "exp", "expm1", "log", "log1p", "asin", "atan", "sinh", "tanh", "asinh"}
    | {"acosh", "atanh", "erf", "erfinv", "ndtri", "i1"}
)
# Open intervals, since the slope is infinite at their ends.
_DOMAINS = {
    **dict.fromkeys(("sqrt", "log"), (0, math.inf)),
    **dict.fromkeys(("asin", "acos", "atanh", "erfinv"), (-1, 1)),
    "log1p": (-1, math.inf),
    "acosh": (1, math.inf),
    "ndtri": (0, 1),
}


class Terrain(Enum):
    SMOOTH = "one smooth piece"
    OUTSIDE = "wholly outside the domain"
    UNCLEAR = "it may hold an edge"


class Survey(NamedTuple):
    terrain: Terrain
    swing: float = 0.0  # the most radians through which a periodic function turns


class _Unclear(NoValue):
    """A test may go both ways, or a function may be singular."""


def survey(problem: Problem, order: int, ends: tuple[float, float], spacing: float) -> Survey:
    """Of every real number between the ends. The inputs among them lie `spacing` apart."""
    evaluate = _Evaluator(ends, spacing)
    try:
        if not evaluate(problem.domain):
            return Survey(Terrain.OUTSIDE)
        if any(evaluate(edge.at) for edge in problem.edges if edge.edge.kind != "at_infinity"):
            return Survey(Terrain.UNCLEAR)
        try:
            evaluate(problem.formulas.nodes(0)[0])
        except NotReal:
            return Survey(Terrain.OUTSIDE)
        evaluate(problem.formulas.nodes(order)[0])
    except NoValue:
        return Survey(Terrain.UNCLEAR, evaluate.swing)
    return Survey(Terrain.SMOOTH, evaluate.swing)


def _sign(a: Interval) -> int:
    if mpf_gt(a[0], fzero):
        return 1
    if mpf_lt(a[1], fzero):
        return -1
    raise _Unclear


def _floor(a: Interval) -> Interval:
    below = libmp.mpf_floor(a[0])
    if below == a[0] or below != libmp.mpf_floor(a[1]):
        raise _Unclear
    return below, below


def _monotone(name: str, a: Interval) -> Interval:
    least, greatest = map(libmp.from_float, map(float, _DOMAINS.get(name, (-math.inf, math.inf))))
    if mpf_lt(a[1], least) or mpf_gt(a[0], greatest):
        raise NotReal
    if mpf_le(a[0], least) or mpf_le(greatest, a[1]):
        raise _Unclear
    ends = [functions.apply(name, (x, None), _BITS)[0] for x in a]
    if any(y == fzero != x for x, y in zip(a, ends, strict=True)) and name == "exp":
        raise _Unclear
    low, high = ends if mpf_le(*ends) else ends[::-1]
    margin = libmp.mpf_shift(fone, 8 - _BITS)
    nearly_one = (libmp.mpf_sub(fone, margin), libmp.mpf_add(fone, margin))
    return libmp.mpi_mul((low, high), nearly_one, _BITS)


class _Evaluator:
    """As with the oracle's, only the branches taken are evaluated."""

    def __init__(self, ends: tuple[float, float], spacing: float) -> None:
        self._x = libmp.from_float(min(ends)), libmp.from_float(max(ends))
        self._spacing = spacing
        self._known: dict[Node, Any] = {}
        self.swing = 0.0

    def __call__(self, node: Node) -> Any:
        """An `Interval`, or a bool for a condition."""
        if node not in self._known:
            self._known[node] = self._test(node) if node.is_condition else self._number(node)
        return self._known[node]

    def _test(self, node: Node) -> bool:
        match node.op, node.args:
            case "bool", _:
                return bool(node.payload)
            case "and", (a, b):
                return bool(self(a) and self(b))
            case "or", (a, b):
                return bool(self(a) or self(b))
            case "not", (a,):
                return not self(a)
            case "compare", (a, b):
                return COMPARISONS[node.payload](self._order(a, b), 0)
            case "signbit", (a,):
                return _sign(self(a)) < 0
            case "isinf", (a,) if not any(map(is_infinite, self(a))):
                return False
        raise _Unclear

    def _order(self, a: Node, b: Node) -> int:
        return _sign(libmp.mpi_sub(self(a), self(b), _BITS))

    def _winner(self, contest: Node) -> int:
        for index, node in enumerate(contest.args):
            others = (other for other in contest.args if other is not node)
            if all(mpf_gt(self(node)[0], self(other)[1]) for other in others):
                return index
        raise _Unclear

    def _number(self, node: Node) -> Interval:
        match node.op, node.args:
            case "variable", _:
                return self._x
            case "constant", _:
                p, q = node.payload.numerator, node.payload.denominator
                return libmp.from_rational(p, q, _BITS, "f"), libmp.from_rational(p, q, _BITS, "c")
            case "infinity", _:
                return (libmp.from_float(node.payload),) * 2
            case "pi", _:
                return libmp.mpf_pi(_BITS, "f"), libmp.mpf_pi(_BITS, "c")
            case "neg", (a,):
                return libmp.mpi_neg(self(a))
            case "add", (a, b):
                return libmp.mpi_add(self(a), self(b), _BITS)
            case "mul", (a, b):
                return libmp.mpi_mul(self(a), self(b), _BITS)
            case "div", (a, b):
                numerator = self(a)
                _sign(self(b))
                return libmp.mpi_div(numerator, self(b), _BITS)
            case "intpow", (a,):
                return libmp.libmpi.mpi_pow_int(self(a), node.payload, _BITS)
            case "pow", (a, b) if _sign(self(a)) > 0:
                return _monotone("exp", libmp.mpi_mul(self(b), _monotone("log", self(a)), _BITS))
            case "atan2", (y, x) if mpf_gt(self(x)[0], fzero) or _sign(self(y)):
                return libmp.from_int(-4), libmp.from_int(4)
            case "call", (a,):
                return self._call(node.payload, a)
            case "select", (condition, a, b):
                return self(a if self(condition) else b)
            case "floor", (a,):
                return _floor(self(a))
            case "max", candidates:
                return self(candidates[self._winner(node)])
            case "pick", (contest, *options):
                return self(options[self._winner(contest)])
        raise _Unclear

    def _call(self, name: str, argument: Node) -> Interval:
        a = self(argument)
        if name in functions.PERIODIC:
            return self._periodic(name, argument)
        if name in _WITH_POLES:
            if not mpf_gt(a[0], fzero):
                _floor(a)
            return _EVERYTHING
        if name in _EVEN:
            return _monotone(name, libmp.mpi_abs(a))
        if name == "cbrt":
            _sign(a)
        return _monotone(name, a) if name in _RISING | _FALLING else _EVERYTHING

    def _periodic(self, name: str, argument: Node) -> Interval:
        a = self(argument)
        if name.endswith("pi"):
            if argument.op == "variable" and self._spacing >= 2:
                return libmp.fnone, fone  # every input is a whole number of periods
            a = libmp.mpi_mul(a, (libmp.mpf_pi(_BITS, "f"), libmp.mpf_pi(_BITS, "c")), _BITS)
        swing = to_float(libmp.mpf_sub(a[1], a[0], 53))
        self.swing = max(self.swing, swing)
        cosine, sine = (
            libmp.libmpi.mpi_cos_sin(a, _BITS) if swing < 7 else [(libmp.fnone, fone)] * 2
        )
        if name == "tan":
            _sign(cosine)
            return libmp.mpi_div(sine, cosine, _BITS)
        return sine if name.startswith("sin") else cosine
