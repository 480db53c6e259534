"""Numbers such as exp(-exp(1e6)), whose very exponent is too long to write down.

They are kept as a sign and a logarithm, which may be such a number again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mpmath import libmp
from mpmath.libmp import fzero

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic.bounded import NeedsPrecision, NotReal, Number, OutOfReach
from gradharness.exact.arithmetic.bounded_functions import MAX_MAGNITUDE
from gradharness.exact.arithmetic.multiprecision import Mpmath
from gradharness.exact.expr.elementary import magnitude
from gradharness.exact.expr.incomplete import Tail
from gradharness.exact.expr.primitive import Function
from gradharness.exact.expr.primitives import FUNCTIONS

# exp(-2**this) is below the rounding error of any precision, and every format's smallest number.
_FAR = 18
_ROOTS = {"sqrt": 2, "cbrt": 3}


@dataclass(frozen=True)
class Tower:
    """sign × exp(log). With a sign of 0, it is some number of at most that size."""

    sign: int
    log: Any


def rounded_off(a: Any) -> Number:
    """A tower as 0 within a bound or, if it overflows every format, as infinity."""
    if not isinstance(a, Tower):
        return a
    side = _side(a.log)
    if side < 0:
        size = 2 * MAX_MAGNITUDE if isinstance(a.log, Tower) else magnitude(a.log[0]) - 2
        return fzero, -(1 << min(size, 2 * MAX_MAGNITUDE))
    if side == 0 or a.sign == 0:
        raise NeedsPrecision
    return ar.infinity(a.sign)


def _side(a: Any) -> int:
    """The sign of a number that is surely far from 0; else 0."""
    if isinstance(a, Tower):
        return a.sign if _side(a.log) > 0 else 0
    x, error = a
    is_far = x[1] and magnitude(x) > _FAR and (error is None or error < magnitude(x) - 3)
    return ar.sign(a) if is_far else 0


def _reach(a: Number) -> int:
    """The number is below 2**this in size."""
    x, error = a
    return max(k for k in (magnitude(x) if x[1] else None, error) if k is not None) + 1


def _is_huge(a: Any) -> bool:
    return isinstance(a, Tower) or (bool(a[0][1]) and magnitude(a[0]) > MAX_MAGNITUDE)


def _plain(a: Any) -> Number:
    if isinstance(a, Tower) and _side(a.log) > 0:
        raise OutOfReach
    return rounded_off(a)


def _any_tower(a: Any, b: Any) -> bool:
    return isinstance(a, Tower) or isinstance(b, Tower)


class Towers(Mpmath):
    def neg(self, a: Any) -> Any:
        return Tower(-a.sign, a.log) if isinstance(a, Tower) else ar.neg(a)

    def add(self, a: Any, b: Any) -> Any:
        if not _any_tower(a, b):
            return super().add(a, b)
        if ar.ZERO in (a, b):
            return a if b == ar.ZERO else b
        first, second = self._tower(a), self._tower(b)
        gap = self.add(first.log, self.neg(second.log))
        if lead := _side(gap):
            larger = a if lead > 0 else b
            if isinstance(larger, Tower):
                return larger
            return ar.rounded(larger[0], self._precision, larger[1])
        if isinstance(gap, Tower):
            raise NeedsPrecision
        doubt = (fzero, _reach(self.add(gap, (fzero, 0))) + 1)
        return self._exp(self.add(first.log, doubt), first.sign if first.sign == second.sign else 0)

    def mul(self, a: Any, b: Any) -> Any:
        if not _any_tower(a, b):
            return super().mul(a, b)
        if ar.ZERO in (a, b):
            return ar.ZERO
        a, b = self._tower(a), self._tower(b)
        return self._exp(self.add(a.log, b.log), a.sign * b.sign)

    def div(self, a: Any, b: Any) -> Any:
        if not _any_tower(a, b):
            return super().div(a, b)
        if isinstance(b, Tower):
            return self.mul(a, Tower(self._sign(b), self.neg(b.log)))
        return self.mul(a, super().div(ar.ONE, b))

    def integer_power(self, a: Any, exponent: int) -> Any:
        if not isinstance(a, Tower):
            return super().integer_power(a, exponent)
        return self._exp(self.mul(ar.from_float(exponent), a.log), a.sign**exponent)

    def power(self, a: Any, b: Any) -> Any:
        if b != ar.ZERO and not (self.is_infinite(a) or self.is_infinite(b)) and self._sign(a) > 0:
            result = self._exp(self.mul(b, self._tower(a).log))
            if isinstance(result, Tower) or _any_tower(a, b):
                return result
        return super().power(_plain(a), _plain(b))

    def tail(self, tail: Tail, args: Sequence[Any]) -> Any:
        return super().tail(tail, [*map(_plain, args)])

    def call(self, function: Function, a: Any) -> Any:
        if function.name == "exp":
            return self._exp(a)
        if not _is_huge(a) or (function.any_size and not isinstance(a, Tower)):
            return super().call(function, a)
        if function.name == "log" or function.name in _ROOTS:
            if self._sign(a) < 0 and function.domain[0] == 0:
                raise NotReal
            if function.name == "log":
                return a.log
            return self._exp(self.div(a.log, ar.from_float(_ROOTS[function.name])), a.sign)
        return self._far_out(function, a) if _side(a) else super().call(function, _plain(a))

    def order(self, a: Any, b: Any) -> int:
        return self._sign(self.add(a, self.neg(b))) if _any_tower(a, b) else super().order(a, b)

    def is_infinite(self, a: Any) -> bool:
        return not isinstance(a, Tower) and super().is_infinite(a)

    def sign_bit(self, a: Any) -> tuple[bool, int]:
        return super().sign_bit(ar.from_float(self._sign(a)) if isinstance(a, Tower) else a)

    def floor(self, a: Any) -> tuple[Number, Any]:
        return super().floor(_plain(a))

    def atan2(self, y: Any, x: Any) -> tuple[Number, int]:
        return super().atan2(_plain(y), _plain(x))

    def _sign(self, a: Any) -> int:
        if isinstance(a, Tower) and not a.sign:
            raise NeedsPrecision
        return a.sign if isinstance(a, Tower) else ar.sign(a)

    def _tower(self, a: Any) -> Tower:
        """Any number but an exact zero, in the form of one."""
        if isinstance(a, Tower):
            return a
        if self.is_infinite(a):
            raise OutOfReach
        try:
            sign = ar.sign(a)
        except NeedsPrecision:
            sign, a = 0, (libmp.from_man_exp(1, _reach(a)), None)
        return Tower(sign, super().call(FUNCTIONS["log"], ar.neg(a) if sign < 0 else a))

    def _exp(self, log: Any, sign: int = 1) -> Any:
        if isinstance(log, Tower):
            if _side(log.log) >= 0:
                return Tower(sign, log)
            log = rounded_off(log)
        x, error = log
        if _is_huge(log) or (error is not None and error > -8):
            # Never exact, since `add` drops a smaller term without a trace.
            return Tower(sign, ar.rounded(x, self._precision, error))
        y = super().call(FUNCTIONS["exp"], log)
        return (fzero, _reach(y)) if sign == 0 else y if sign > 0 else ar.neg(y)

    def _far_out(self, function: Function, a: Any) -> Any:
        """The functions that are then an exponential, a logarithm or their limit, to all digits."""
        sign = _side(a)
        size, limit = a if sign > 0 else self.neg(a), function.limits[sign > 0]
        if function.name in ("cosh", "sinh", "expm1") and math.isinf(limit):
            return self._exp(self.add(size, (fzero, 0)), 1 if limit > 0 else -1)
        if function.name == "log1p" and sign > 0:
            return a.log
        if function.name == "erfc" and sign > 0:
            return self._exp(self.neg(size), 0)
        if function.name in ("tanh", "erf", "erfc", "expm1", "atan"):
            x, error = super().call(function, ar.infinity(sign))
            return ar.rounded(x, self._precision, error)
        raise OutOfReach
