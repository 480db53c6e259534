"""Norms, directions and distances of vectors of any length, in parts that keep their range."""

import math
from typing import NamedTuple

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Operand, SafeNode, lift
from gradharness.safe._graph.registry import ANY, op


class Polar(NamedTuple):
    """A vector as root / scale × direction. Its length itself may be out of range."""

    root: SafeNode
    scale: SafeNode
    direction: SafeNode  # zero for the zero vector

    @property
    def is_zero(self) -> SafeNode:
        return self.root == 0

    def over_length(self, x: SafeNode) -> SafeNode:
        """x / length, and 0 for the zero vector."""
        return xp.where(self.is_zero, 0, x / self.root * self.scale)


def polar_of_scaled(scaled: SafeNode, scale: SafeNode) -> Polar:
    root = xp.with_slopes(xp.sqrt(xp.sum(scaled * scaled)), (scaled, lambda: direction))
    divisor = xp.where(root == 0, math.inf, root)
    # A change is projected between the two factors of 1 / length. Forward and in reverse, only
    # the last step can then overflow, and no infinity is subtracted from another.
    sideways = xp.with_slopes(scaled, (scaled, 1), (root, lambda: -direction))
    direction: SafeNode = xp.with_slopes(scaled / divisor, (sideways, 1 / divisor))
    return Polar(root, scale, direction)


def to_one(size: SafeNode, spare: int = 0) -> SafeNode:
    """A power of two that brings an extreme size near 1, and leaves any other alone.

    Past 1, as `xp.rescaling` may take it, second derivatives would leave the range on their way.
    The power stays `spare` bits above the subnormals, for a tangent that is divided further.
    """
    limit = size.precision.max_exponent - 1
    nearest = xp.exponent(size * 2**-0.25)
    power = xp.power_of_two(xp.clamp(-nearest, spare - limit, limit))
    is_kept = xp.rescaling(size) == 1
    return xp.shortcut(is_kept, lift(1), xp.where(is_kept, 1, power))


def polar(v: SafeNode) -> Polar:
    scale = to_one(xp.amax(abs(v)))
    return polar_of_scaled(v * scale, scale)


def scaled_difference(
    a: SafeNode, b: SafeNode, least: Operand = 0, spare: int = 0
) -> tuple[SafeNode, SafeNode]:
    """(a - b) × scale, and the scale. It is right even where a - b overflows or is flushed.

    The scale also suits a number of the size `least`.
    """
    size = xp.amax(abs(a - b))
    scale = to_one(size if lift(least).constant == 0 else xp.maximum(size, least), spare)
    # Equal entries may be too large to enlarge.
    value = xp.where((scale > 1) & (a == b), 0, a * scale - b * scale)
    return xp.with_slopes(value, (a, scale), (b, -scale)), scale


def length_of(v: SafeNode) -> SafeNode:
    """How many entries a vector has."""
    return xp.sum(xp.indicator(v == v))


def only(condition: SafeNode) -> SafeNode:
    """The condition, in vectors where it holds for just one entry."""
    return condition & (xp.sum(xp.indicator(condition)) == 1)


def ldexp(x: SafeNode, exponent: SafeNode) -> SafeNode:
    """x × 2**exponent, in two steps since the power alone may be out of range."""
    limit = 2 * x.precision.max_exponent - 2
    whole = xp.clamp(exponent, -limit, limit)
    half = xp.floor(whole / 2)
    return x * xp.power_of_two(half) * xp.power_of_two(whole - half)


def frexp(x: SafeNode) -> tuple[SafeNode, SafeNode]:
    """A mantissa between 0.59 and 1.19 in size, and its exponent. Zero has the exponent 0."""
    exponent = xp.where(x == 0, 0, xp.exponent(x))
    return ldexp(xp.detach(x), -exponent), exponent


@op(v=ANY)
def norm(v: SafeNode) -> SafeNode:
    """The Euclidean length of a vector. The gradient at the zero vector is 0."""
    root, scale, direction = polar(v)
    return xp.with_slopes(root / scale, (v, direction))


def _sizes(v: SafeNode) -> SafeNode:
    return xp.with_slopes(abs(v), (v, xp.sign(v)))


@op(v=ANY)
def norm_l1(v: SafeNode) -> SafeNode:
    """The sum of the entries' sizes. The gradient by a zero entry is 0."""
    return xp.sum(_sizes(v))


@op(v=ANY)
def norm_inf(v: SafeNode) -> SafeNode:
    """The largest size of an entry. Ties share the gradient equally; at the zero vector it is 0."""
    return xp.amax(_sizes(v))


def _is_guarded(parts: Polar, eps: Operand) -> SafeNode:
    return lift(False) if lift(eps).constant == 0 else parts.root / parts.scale < eps


@op(v=ANY)
def normalize(v: SafeNode, *, eps: Operand = 0.0) -> SafeNode:
    """v / max(|v|, eps). Without a guard, the zero vector gives 0 and has the Jacobian 0."""
    parts = polar(v)
    return xp.where(_is_guarded(parts, eps), v / eps, parts.direction)


@op(a=ANY, b=ANY)
def distance(a: SafeNode, b: SafeNode) -> SafeNode:
    """The Euclidean distance between two points. The gradient at equal points is 0."""
    root, scale, direction = polar_of_scaled(*scaled_difference(a, b))
    return xp.with_slopes(root / scale, (a, direction), (b, -direction))


@op(a=ANY, b=ANY)
def cosine_similarity(a: SafeNode, b: SafeNode, *, eps: Operand = 0.0) -> SafeNode:
    """a·b / (max(|a|, eps) max(|b|, eps)). Without a guard, a zero vector gives 0, gradient 0."""
    first, second = polar(a), polar(b)
    short_a, short_b = _is_guarded(first, eps), _is_guarded(second, eps)
    u, w = xp.where(short_a, a / eps, first.direction), xp.where(short_b, b / eps, second.direction)
    cosine = xp.sum(u * w)
    undefined = (first.is_zero & ~short_a) | (second.is_zero & ~short_b)
    by_a = xp.where(short_a, w / eps, first.over_length(w - cosine * u))
    by_b = xp.where(short_b, u / eps, second.over_length(u - cosine * w))
    return xp.with_slopes(
        xp.clamp(cosine, -1, 1),
        (a, xp.steep(xp.flat_at(undefined, by_a))),
        (b, xp.steep(xp.flat_at(undefined, by_b))),
    )


@op(v=ANY)
def norm_p(v: SafeNode, *, p: Operand = 3.0) -> SafeNode:
    """sum(|v|**p)**(1 / p), for a positive p. The gradient by a zero entry is 0."""
    size, top = abs(v), xp.amax(abs(v))
    # By logarithms of mantissas, since a ratio of two entries may be out of range.
    (mantissa, exponent), (top_mantissa, top_exponent) = frexp(size), frexp(top)

    def power(order: Operand, shift: Operand = 0) -> SafeNode:
        """(size / top)**order × 2**shift."""
        whole = (exponent - top_exponent) * order
        rest = xp.pow(mantissa / top_mantissa, order) * xp.pow(2, whole - xp.floor(whole))
        return xp.where(size == 0, 0, ldexp(rest, xp.floor(whole) + shift))

    total = xp.where(top == 0, 1, xp.sum(power(p)))
    ratio = xp.pow(total, 1 / p)
    value: SafeNode = xp.with_slopes(
        xp.where(top == math.inf, top, top * ratio), (v, lambda: xp.steep(term(1)))
    )
    # Higher derivatives go by a scaled vector, and the top entry's cancel before they overflow.
    scale = xp.maximum(xp.rescaling(top), 2.0**-20)
    scaled = v * scale
    length = xp.with_slopes(top * scale * ratio, (scaled, lambda: term(1)))
    divisor = xp.where(top == 0, math.inf, length)
    sideways = scaled - xp.where(size == top, xp.with_slopes(scaled, (length, scaled / divisor)), 0)
    unit, unit_exponent = frexp(xp.where(top == 0, 1, top * scale))

    def term(k: int) -> SafeNode:
        """The kth derivative of |v|**p over value**(p - 1), but for a constant."""
        shift = unit_exponent * (1 - k)
        own = power(p - k, shift) if k > 1 else power(p - 1)
        is_one = (lift(p) == k) & (top > 0)  # a zeroth power, of a zero entry too
        own = own * xp.sign(v) if k % 2 else xp.where(is_one, ldexp(1 + 0 * unit, shift), own)
        result: SafeNode = xp.with_slopes(
            own * (ratio / total / math.prod([unit] * (k - 1))),
            (sideways, lambda: (p - k) * term(k + 1)),
            (length, lambda: xp.where(size == top, 1 - k, 1 - p) * result / divisor),
        )
        return result

    return value
