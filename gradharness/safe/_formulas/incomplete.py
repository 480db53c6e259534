"""The regularised incomplete gamma and beta functions."""

import math
from functools import cache

import numpy as np

from gradharness.safe._formulas.gamma import digamma, lgamma, stirling_rest
from gradharness.safe._graph import calculus, xp
from gradharness.safe._graph.node import Operand, SafeNode, lift
from gradharness.safe._graph.registry import op

_CORNER = 2.0  # with a and x below this, a series is used
_LARGE_SHAPE = 10.0
_LARGEST_BETA_SHAPE = 10_000


def _beyond_tangent(s: SafeNode, factor: SafeNode) -> SafeNode:
    """factor × (exp(s) - 1 - s), also where s² alone would underflow."""
    near_zero = factor * s * s * xp.series(s, lambda k: 1 / math.factorial(k + 2), 2.0**-6)
    return xp.where(abs(s) < 2.0**-6, near_zero, factor * (xp.expm1(s) - s))


class _Gamma:
    def __init__(self, a: SafeNode, x: SafeNode) -> None:
        self._a, self._x = a, x
        self._is_corner = (a < _CORNER) & (x < _CORNER)
        self.is_upper = x >= a
        self._is_large = a >= _LARGE_SHAPE
        ratio = (x - a) / a
        self._log_ratio = xp.where(abs(ratio) < 0.5, xp.log1p(ratio), xp.log(x) - xp.log(a))
        # Of x**a exp(-x) / gamma(a + 1). A large shape cancels its terms, so use Stirling's.
        excess = xp.where(
            abs(ratio) < 0.5, _beyond_tangent(self._log_ratio, a), x - a - a * self._log_ratio
        )
        stirling = -excess - 0.5 * (xp.log(a) + math.log(2 * math.pi)) - stirling_rest(1 / a)
        self._log_factor = xp.where(self._is_large, stirling, a * xp.log(x) - x - lgamma(a + 1))
        self.moments = cache(self._moments)

    @property
    def _centred(self) -> SafeNode:
        """log(x) - digamma(a + 1)."""
        a = self._a
        large = self._log_ratio - 0.5 / a - stirling_rest(1 / a, 1)
        return xp.where(self._is_large, large, xp.log(self._x) - digamma(a + 1))

    def _moments(self) -> list[SafeNode]:
        """Of s over the smaller tail, where the density is taken at x exp(s). By Gauss's rule."""
        a, x, depth = self._a, self._x, xp.by_precision(self._a, 19, 30)
        gap, reach = abs(x - a), depth / x + xp.sqrt(2 * depth / x)
        end = xp.minimum(
            depth / gap,
            xp.where(self.is_upper, xp.log1p(reach), xp.minimum(reach, depth / a + x / a)),
        )
        signed = xp.where(self.is_upper, end, -end)
        places, weights = np.polynomial.legendre.leggauss(int(xp.by_precision(a, 16, 24)))
        terms = []
        for place, weight in zip((places + 1) / 2, weights / 2, strict=True):
            s = signed * float(place)
            terms.append((s, xp.exp(-(gap * abs(s)) - _beyond_tangent(s, x)) * float(weight)))
        powers = ([w for _, w in terms], [w * s for s, w in terms], [w * s * s for s, w in terms])
        return [sum(own[1:], own[0]) * end for own in powers]

    def _by_quadrature(self, order: int) -> SafeNode:
        """The smaller tail's derivative by a. Times a, the terms in 1 / a² have cancelled."""
        a, centred, (mass, first, second) = self._a, self._centred, self.moments()
        linear = centred * mass + first
        square = centred * (linear + first) + second
        (trigamma,) = calculus.partials([digamma(a + 1)], a)
        assert trigamma is not None
        weight = (a * mass, a * linear + mass, a * (square - trigamma * mass) + 2 * linear)[order]
        return xp.where(self._log_factor < -3000, 0, xp.times_exp(weight, self._log_factor))

    def _by_series(self) -> tuple[SafeNode, SafeNode]:
        """Both tails."""
        a, x = self._a, self._x
        terms = int(xp.by_precision(a, 15, 24))
        series = 0 * a
        for k in reversed(range(1, terms)):
            series = (series + (-1) ** k / math.factorial(k) / (a + k)) * x
        # lgamma(a + 1), without the rounding of that sum.
        slope = -np.euler_gamma + a * (math.pi**2 / 12 - a * 0.40068563438653143)
        logarithm = a * xp.log(x) - xp.where(a < a.precision.eps**0.3, a * slope, lgamma(a + 1))
        rest = xp.exp(logarithm) * (a * series)
        return xp.exp(logarithm) + rest, -xp.expm1(logarithm) - rest

    def tail(self, is_upper: bool, order: int = 0) -> SafeNode:
        """Or its derivative of that order by a."""
        corner = self._by_series()[is_upper]
        for _ in range(order):
            (corner,) = calculus.partials([corner], self._a)  # type: ignore[assignment]
        small, is_own = self._by_quadrature(order), self.is_upper if is_upper else ~self.is_upper
        value = xp.where(self._is_corner, corner, xp.where(is_own, small, (order == 0) - small))
        value = xp.where(self._x == math.inf, float(not is_upper and not order), value)
        value = self._in_domain(xp.where(self._x == 0, float(is_upper and not order), value))
        sign = -1 if is_upper else 1
        by_x = (self._x, lambda: xp.steep(self._density(order) * sign))
        by_a = (self._a, lambda: self.tail(is_upper, order + 1))
        return xp.with_slopes(value, *([by_x, by_a] if order < 2 else []))

    def _in_domain(self, value: SafeNode) -> SafeNode:
        return xp.where(~(self._a > 0) | (self._x < 0), math.nan, value)

    def _density(self, order: int) -> SafeNode:
        """Or its derivative by a. At x = 0 it is its limit, or 0 if that is infinite."""
        a, x = self._a, self._x
        small = (a - 1) * xp.log(x) - x - lgamma(a + 1)
        exponent = xp.where(self._is_large, self._log_factor - xp.log(x), small)

        def scaled(factor: SafeNode, at_zero: Operand = 0, lowered: Operand = 0) -> SafeNode:
            own = xp.where(exponent < -3000, 0, xp.times_exp(factor, exponent - lowered))
            return xp.detach(self._in_domain(xp.where(x == 0, at_zero, own)))

        by_a = scaled(a * self._centred + 1)
        if order:
            return by_a
        by_x = scaled(xp.finite((a - x) - 1), lowered=xp.log(x) - xp.log(a))
        return xp.with_slopes(scaled(a, xp.indicator(a == 1)), (x, by_x), (a, by_a))


@op(skip=("warp",))
def gammainc(a: SafeNode, x: SafeNode) -> SafeNode:
    """The regularised lower incomplete gamma function. An infinite slope at x = 0 is given as 0."""
    return _Gamma(a, x).tail(is_upper=False)


@op(skip=("warp",))
def gammaincc(a: SafeNode, x: SafeNode) -> SafeNode:
    """1 - gammainc(a, x), with its own digits."""
    return _Gamma(a, x).tail(is_upper=True)


def _lower_beta_over_factor(a: float, b: float, x: SafeNode) -> SafeNode:
    """Its continued fraction, from the far end."""
    value = 1 + 0 * x
    for k in reversed(range(int(xp.by_precision(x, 7, 14) + 1.5 * math.sqrt(max(a, b))))):
        value = 1 + (k + 1) * (b - k - 1) / ((a + 2 * k + 1) * (a + 2 * k + 2)) * x / value
        value = 1 - (a + k) * (a + b + k) / ((a + 2 * k) * (a + 2 * k + 1)) * x / value
    return 1 / (a * value)


@op(skip=("warp",))
def betainc(x: SafeNode, *, a: Operand = 2.0, b: Operand = 3.0) -> SafeNode:
    """The regularised incomplete beta function. An infinite slope at an end is given as 0."""
    a, b = lift(a).constant, lift(b).constant
    if not all(isinstance(shape, float) and 0 < shape <= _LARGEST_BETA_SHAPE for shape in (a, b)):
        raise ValueError(f"betainc: a and b must be Python numbers in (0, {_LARGEST_BETA_SHAPE}]")
    p, q = float(a), float(b)
    constant = math.lgamma(p + q) - math.lgamma(p) - math.lgamma(q)

    def power(of_x: float, of_rest: float, factor: float = 1) -> SafeNode:
        """factor × x**of_x (1 - x)**of_rest / B(a, b), and 0 where that is infinite."""
        logs = [k * y for k, y in ((of_x, xp.log(x)), (of_rest, xp.log1p(-x))) if k]
        # With the factor inside, the exponential overflows only where the product does.
        exponent = sum(logs, constant + math.log(abs(factor) or 1) + 0 * x)
        size = xp.where((exponent == math.inf) | (factor == 0), 0, xp.exp(exponent))
        value = size if factor >= 0 else -size
        return xp.with_slopes(
            value,
            (
                x,
                lambda: (
                    power(of_x - 1, of_rest, factor * of_x)
                    - power(of_x, of_rest - 1, factor * of_rest)
                ),
            ),
        )

    lower, upper = _lower_beta_over_factor(p, q, x), _lower_beta_over_factor(q, p, 1 - x)
    value = xp.where(x < (p + 1) / (p + q + 2), power(p, q) * lower, 1 - power(p, q) * upper)
    is_outside = (x < 0) | (x > 1)
    root = xp.exp((constant + (p - 1) * xp.log(x)) / 2)  # of the density beside 0
    slope = xp.steep(xp.nan_at(is_outside, power(p - 1, q - 1)), root * root)
    return xp.with_slopes(xp.where(is_outside, math.nan, value), (x, slope))
