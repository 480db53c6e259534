"""Power series to second order, with Arb's balls as coefficients.

A function's own coefficients come from Arb's series arithmetic, or from a definition in terms of
other functions. None of the oracle's derivative rules or special functions is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flint import arb, arb_series

Ball = Any
ZERO, NAN = arb(0), arb.nan()


class Imprecise(ArithmeticError):
    """The balls are too wide to decide something at this precision."""


def _times(a: Ball, b: Ball) -> Ball:
    """What does not move adds nothing to a derivative, even times a slope that is not finite."""
    return ZERO if a.is_zero() or b.is_zero() else a * b


@dataclass(frozen=True, slots=True)
class Jet:
    """value + first * t + second * t², along a line through the point."""

    value: Ball
    first: Ball = ZERO
    second: Ball = ZERO
    moves: bool = False  # whether it depends on t at all
    minus_zero: bool = False  # of an input

    def __add__(self, other: "Jet") -> "Jet":
        return Jet(
            self.value + other.value,
            self.first + other.first,
            self.second + other.second,
            self.moves or other.moves,
        )

    def __neg__(self) -> "Jet":
        return Jet(-self.value, -self.first, -self.second, self.moves)

    def __sub__(self, other: "Jet") -> "Jet":
        return self + -other

    def __mul__(self, other: "Jet") -> "Jet":
        if not other.moves:
            self, other = other, self
        if not self.moves:
            first, second = _times(self.value, other.first), _times(self.value, other.second)
            return Jet(self.value * other.value, first, second, other.moves)
        return Jet(
            self.value * other.value,
            self.value * other.first + self.first * other.value,
            self.value * other.second + self.first * other.first + self.second * other.value,
            True,
        )

    def __truediv__(self, other: "Jet") -> "Jet":
        value = self.value / other.value
        if not (self.moves or other.moves):
            return Jet(value)
        first = (self.first - value * other.first) / other.value
        second = (self.second - value * other.second - first * other.first) / other.value
        return Jet(value, first, second, True)

    def __pow__(self, exponent: "Jet") -> "Jet":
        power = exponent.value
        if not exponent.moves and power.is_integer():
            whole = power.unique_fmpz()
            factors = (1, whole, whole * (whole - 1) // 2)
            return self.through(
                [f * self.value ** (whole - k) if f else ZERO for k, f in enumerate(factors)]
            )
        if self.value.is_zero() and power > 0:
            return Jet(ZERO, NAN, NAN, True) if self.moves else Jet(ZERO, moves=exponent.moves)
        if self.value < 0 and power.is_integer():
            return Jet(self.value ** power.unique_fmpz(), NAN, NAN, True)
        return exp(exponent * log(self))

    def through(self, taylor: Any) -> "Jet":
        """f of this, given f's Taylor coefficients at its value."""
        if not self.moves:
            return Jet(taylor[0])
        second = taylor[1] * self.second + taylor[2] * self.first * self.first
        return Jet(taylor[0], taylor[1] * self.first, second, True)


def constant(number: Any) -> Jet:
    return Jet(arb(number))


ONE, TWO = constant(1), constant(2)


def _series(name: str, at: Ball, length: int = 3) -> Any:
    return getattr(arb_series([at, 1], prec=length), name)()


def _from_arb(name: str) -> Callable[[Jet], Jet]:
    def function(x: Jet) -> Jet:
        taylor = _series(name, x.value)
        # Arb gives up the whole series where only the slope is infinite.
        return x.through([getattr(x.value, name)(), taylor[1], taylor[2]])

    return function


exp, log, sqrt = map(_from_arb, ("exp", "log", "sqrt"))


def erfc(x: Jet) -> Jet:
    taylor = _series("erfc", x.value)
    # Far in the tail Arb's erfc of an inexact number keeps no digit, but Γ(1/2, x²) keeps them all.
    at = x.value
    value = (at * at).gamma_upper(arb(0.5)) / arb.pi().sqrt() if at > 100 else at.erfc()
    return x.through([value, taylor[1], taylor[2]])


def _cbrt(x: Jet) -> Jet:
    third = ONE / constant(3)
    return -((-x) ** third) if x.value < 0 else x**third


def _inverse(x: Jet, root: Ball, name: str) -> Jet:
    """Series reversion: the inverse of the named function, which takes `root` to x."""
    taylor = _series(name, root)
    return x.through([root, 1 / taylor[1], -taylor[2] / taylor[1] ** 3])


def _ndtri(p: Jet) -> Jet:
    return -sqrt(TWO) * _inverse(TWO * p, (2 * p.value).erfcinv(), "erfc")


def _log_gamma(derivatives: int) -> Callable[[Jet], Jet]:
    def function(x: Jet) -> Jet:
        t = arb_series([x.value, 1], prec=3 + derivatives)
        if x.value > 0:
            taylor = t.lgamma()
        else:
            sine = t.sin_pi()
            taylor = arb.pi().log() - (sine * sine).log() / 2 - (1 - t).lgamma()
        for _ in range(derivatives):
            taylor = taylor.derivative()
        return x.through(taylor)

    return function


def _bessel(order: int) -> Callable[[Jet], Jet]:
    def function(x: Jet) -> Jet:
        size, sign = abs(x.value), -1 if x.value < 0 else 1
        i = {n: sign**n * size.bessel_i(n, scaled=True) * size.exp() for n in range(order + 3)}
        # Each derivative is the mean of the two neighbouring orders.
        first = (i[abs(order - 1)] + i[order + 1]) / 2
        second = (i[abs(order - 2)] + 2 * i[order] + i[order + 2]) / 8
        return x.through([i[order], first, second])

    return function


SMOOTH: dict[str, Callable[[Jet], Jet]] = {
    **{name: _from_arb(name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "erf")},
    "exp": exp,
    "log": log,
    "sqrt": sqrt,
    "erfc": erfc,
    "sinpi": _from_arb("sin_pi"),
    "cospi": _from_arb("cos_pi"),
    "cbrt": _cbrt,
    "expm1": lambda x: exp(x) - ONE,
    "log1p": lambda x: log(ONE + x),
    "log2": lambda x: log(x) / log(TWO),
    "log10": lambda x: log(x) / log(constant(10)),
    "sinh": lambda x: (exp(x) - exp(-x)) / TWO,
    "cosh": lambda x: (exp(x) + exp(-x)) / TWO,
    "tanh": lambda x: ONE - TWO / (exp(TWO * x) + ONE),
    "asinh": lambda x: log(x + sqrt(x * x + ONE)),
    "acosh": lambda x: log(x + sqrt(x * x - ONE)),
    "atanh": lambda x: log((ONE + x) / (ONE - x)) / TWO,
    "erfcx": lambda x: exp(x * x) * erfc(x),
    "erfinv": lambda x: _inverse(x, x.value.erfinv(), "erf"),
    "ndtri": _ndtri,
    "lgamma": _log_gamma(0),
    "digamma": _log_gamma(1),
    "trigamma": _log_gamma(2),
    "tetragamma": _log_gamma(3),
    "i0": _bessel(0),
    "i1": _bessel(1),
}
