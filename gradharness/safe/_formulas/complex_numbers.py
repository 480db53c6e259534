"""Functions of complex numbers. Each number is a list of its real and its imaginary part."""

import math
from collections.abc import Callable
from functools import cache, partial

from gradharness.safe._formulas.geometry_vectors import frexp, ldexp
from gradharness.safe._formulas.powers import hypot
from gradharness.safe._formulas.trigonometric import atan2
from gradharness.safe._formulas.wide import are_plain
from gradharness.safe._graph import xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import COMPLEX, op

Complex = list[SafeNode]
_WITHOUT_WARP = ("warp",)


def _slope(derivative: Callable[[], Complex], part: int, sign: int) -> SafeNode:
    return xp.steep(derivative()[part] * sign)


def _finite_on_cut(z: Complex, value: Complex) -> Complex:
    """On the cut no Hessian exists, and what stands for it must be finite."""
    on_cut, limit = (z[1] == 0) & (z[0] < 0), z[0].precision.largest_result
    return [xp.where(on_cut, xp.clamp(part, -limit, limit), part) for part in value]


def _holomorphic(value: Complex, *derivatives: tuple[Complex, Callable[[], Complex]]) -> Complex:
    """With the slopes that Cauchy and Riemann give it, from its derivative by each argument."""
    real: list[tuple[SafeNode, xp.Slope]] = []
    imaginary: list[tuple[SafeNode, xp.Slope]] = []
    for (x, y), derivative in derivatives:
        own = cache(derivative)
        real += [(x, partial(_slope, own, 0, 1)), (y, partial(_slope, own, 1, -1))]
        imaginary += [(x, partial(_slope, own, 1, 1)), (y, partial(_slope, own, 0, 1))]
    return [xp.with_slopes(value[0], *real), xp.with_slopes(value[1], *imaginary)]


def _times(a: Complex, b: Complex) -> Complex:
    return [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]


def _scaled(z: Complex, factor: SafeNode | float) -> Complex:
    return [part * factor for part in z]


def _shifted(z: Complex, exponent: SafeNode) -> Complex:
    return [ldexp(part, exponent) for part in z]


def _split(z: Complex) -> tuple[Complex, SafeNode]:
    """As a number near 1 in size, and an even exponent."""
    exponent = 2 * xp.floor(frexp(xp.maximum(abs(z[0]), abs(z[1])))[1] / 2)
    return _shifted(z, -exponent), exponent


def _is_zero(z: Complex) -> SafeNode:
    return (z[0] == 0) & (z[1] == 0)


def _reciprocal(z: Complex) -> Complex:
    """Of a number of moderate size. That of 0 is 0."""
    square = xp.where(_is_zero(z), math.inf, z[0] * z[0] + z[1] * z[1])
    return [z[0] / square, -z[1] / square]


def _over_power(factor: Complex, shift: SafeNode | float, z: Complex, order: int) -> Complex:
    """factor × 2**shift / z**order, with no step out of range."""
    near, exponent = _split(z)
    for _ in range(order):
        factor = _times(factor, _reciprocal(near))
    return _shifted(factor, shift - order * exponent)


def _or_plainly(careful: Complex, factor: Complex, z: Complex, order: int) -> Complex:
    """With a shortcut to factor / z**order."""
    if order > 2:
        return careful
    holds = are_plain([*factor, *z])
    for _ in range(order):
        factor = _times(factor, _reciprocal(z))
    return [xp.shortcut(holds, *pair) for pair in zip(factor, careful, strict=True)]


def _inverse_power(z: Complex, order: int, factor: float) -> Complex:
    """factor / z**order."""
    above = [factor + 0 * xp.sign(z[0]), 0 * xp.sign(z[0])]
    value = _or_plainly(_over_power(above, 0, z, order), above, z, order)
    return _holomorphic(value, (z, lambda: _inverse_power(z, order + 1, -order * factor)))


def _direction(z: Complex) -> Complex:
    """Far along an axis, that axis."""
    is_far = xp.is_infinite(z[0]) | xp.is_infinite(z[1])
    signs = [xp.where(xp.is_infinite(part), xp.sign(part), 0) for part in z]
    near = [xp.where(is_far, *pair) for pair in zip(signs, _split(z)[0], strict=True)]
    near = [xp.shortcut(are_plain(z), *pair) for pair in zip(z, near, strict=True)]
    length = xp.sqrt(near[0] * near[0] + near[1] * near[1])
    return [xp.where(length == 0, 0, part / length) for part in near]


@op(z=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_sign(z: Complex) -> Complex:
    """z / |z|. It is 0 at 0, and so is its Jacobian."""
    value, (x, y) = _direction(z), z

    def slope(a: int, b: int, sign: int) -> Callable[[], SafeNode]:
        near, exponent = _split(z)
        length = near[0] * value[0] + near[1] * value[1]
        own = xp.with_slopes(length, (near[0], lambda: result[0]), (near[1], lambda: result[1]))
        divisor = xp.where(_is_zero(z), math.inf, own)

        def own_slope() -> SafeNode:
            share = sign * result[a] * result[b]
            plain = xp.where(_is_zero(z), 0, share / (x * value[0] + y * value[1]))
            return xp.steep(xp.shortcut(are_plain(z), plain, ldexp(share / divisor, -exponent)))

        return own_slope

    result: Complex = [
        xp.with_slopes(value[0], (x, slope(1, 1, 1)), (y, slope(0, 1, -1))),
        xp.with_slopes(value[1], (x, slope(0, 1, -1)), (y, slope(0, 0, 1))),
    ]
    return result


@op(z=COMPLEX, skip=_WITHOUT_WARP)
def complex_abs(z: Complex) -> SafeNode:
    """|z|. The gradient at 0 is 0, and at an infinite part it is that part's axis."""
    return xp.with_slopes(hypot(*z), *zip(z, complex_sign(z), strict=True))


@op(z=COMPLEX, skip=_WITHOUT_WARP)
def complex_angle(z: Complex) -> SafeNode:
    """The argument, from -π to π. The gradient at 0 is 0."""
    return atan2(z[1], z[0])


@op(z=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_log(z: Complex) -> Complex:
    """The principal logarithm. The gradient at 0 is 0."""
    (x, y), exponent = _split(z)
    large, small = xp.maximum(abs(z[0]), abs(z[1])), xp.minimum(abs(z[0]), abs(z[1]))
    near_circle = xp.log1p((large - 1) * (large + 1) + small * small)
    far = xp.log(x * x + y * y) + exponent * math.log(4)
    real = 0.5 * xp.where(abs(large - 1) < 0.4, near_circle, far)
    slope = _holomorphic(
        _inverse_power(z, 1, 1), (z, lambda: _finite_on_cut(z, _inverse_power(z, 2, -1)))
    )
    return _holomorphic([real, xp.atan2(z[1], z[0])], (z, lambda: slope))


@op(z=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_sqrt(z: Complex) -> Complex:
    """The principal root. The gradient at 0 is 0."""
    (x, y), exponent = _split(z)
    larger = xp.sqrt((xp.sqrt(x * x + y * y) + abs(x)) / 2)
    smaller = xp.where(larger == 0, 0, abs(y) / (2 * larger))
    near = [xp.where(x < 0, smaller, larger), xp.copysign(xp.where(x < 0, larger, smaller), z[1])]

    def derivative(order: int, factor: float) -> Complex:
        value = _over_power(_scaled(near, factor), exponent / 2, z, order)
        value = _finite_on_cut(z, value) if order == 2 else value
        return _holomorphic(value, (z, lambda: derivative(order + 1, factor * (0.5 - order))))

    return derivative(0, 1)


def _exponential(z: Complex, factor: Complex | None = None) -> Complex:
    turn = [xp.cos(z[1]), xp.sin(z[1])]
    turn = _times(turn, factor) if factor else turn
    return [xp.where(part == 0, 0, xp.times_exp(part, z[0])) for part in turn]


@op(z=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_exp(z: Complex) -> Complex:
    """exp(z). A part that is 0 stays so where the modulus overflows."""
    result: Complex = _holomorphic(_exponential(z), (z, lambda: result))
    return result


@op(z=COMPLEX, w=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_divide(z: Complex, w: Complex) -> Complex:
    """z / w, with no step that overflows or underflows. It is NaN where w is 0."""
    near, exponent = _split(z)

    def defined(value: Complex) -> Complex:
        return [xp.nan_at(_is_zero(w), part) for part in value]

    def derivative(order: int, factor: float) -> Complex:
        value = _over_power(_scaled(near, factor), exponent, w, order)
        return _holomorphic(
            defined(_or_plainly(value, _scaled(z, factor), w, order)),
            (z, lambda: defined(_inverse_power(w, order, factor))),
            (w, lambda: derivative(order + 1, -order * factor)),
        )

    return derivative(1, 1)


@op(z=COMPLEX, w=COMPLEX, skip=_WITHOUT_WARP, gives="complex")
def complex_pow(z: Complex, w: Complex) -> Complex:
    """exp(w log(z)). At z = 0 it is 0, with gradient 0, if the real part of w is positive."""
    logarithm, (near, exponent) = complex_log(z), _split(w)
    # Scaling may lose the smaller part of w, so it serves only where the plain product overflows.
    mixed, scaled = _times(w, logarithm), _shifted(_times(near, logarithm), exponent)
    product = [
        xp.where(abs(x) < math.inf, x, xp.finite(y)) for x, y in zip(mixed, scaled, strict=True)
    ]
    # The sine of a rounded multiple of π is not 0, and a modulus that overflows would show it.
    parity = w[0] - 2 * xp.rint(w[0] / 2)
    is_real = (z[1] == 0) & (w[1] == 0) & (parity == xp.rint(parity))

    def term(lowered: int, factor: Complex, shift: SafeNode | float) -> Complex:
        """factor × 2**shift × z**(w - lowered)."""
        power = [x - lowered * y for x, y in zip(product, logarithm, strict=True)]
        sign = xp.where(is_real & (z[0] < 0) & (abs(parity) != lowered % 2), -1, 1)
        phase = xp.where(is_real, 0, power[1])
        value = _exponential([power[0] + shift * math.log(2), phase], _scaled(factor, sign))
        return [xp.where(_is_zero(z), xp.where(w[0] > 0, 0, math.nan), part) for part in value]

    def last(factor: Complex, lowered: int, shift: SafeNode | float) -> Callable[[], Complex]:
        return lambda: [*map(xp.detach, _finite_on_cut(z, term(lowered, factor, shift)))]

    one = [1 + 0 * exponent, 0 * exponent]
    less_one = _split([w[0] - 1, w[1]])
    across = last([(1 + product[0]) / 2, product[1] / 2], 1, 1)
    slope = term(1, near, exponent)
    slope[0] = xp.where(_is_zero(z) & _is_zero(less_one[0]), 1, slope[0])
    by_z = _holomorphic(
        slope, (z, last(_times(near, less_one[0]), 2, exponent + less_one[1])), (w, across)
    )
    by_w = _holomorphic(
        term(0, logarithm, 0), (z, across), (w, last(_times(logarithm, logarithm), 0, 0))
    )
    return _holomorphic(term(0, one, 0), (z, lambda: by_z), (w, lambda: by_w))
