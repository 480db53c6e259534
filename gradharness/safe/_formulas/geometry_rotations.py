"""Maps between rotation vectors, quaternions (as xyzw) and matrices, smooth at the identity."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from gradharness.safe._formulas.trigonometric import acos_squared
from gradharness.safe._graph import calculus, xp
from gradharness.safe._graph.node import SafeNode
from gradharness.safe._graph.registry import op

# Below these a series is used: the closed forms' derivatives cancel there.
_HALF_ANGLE = 1.0
_TANGENT = 0.3  # of a quarter of the angle


def _of(x: SafeNode, value: SafeNode) -> SafeNode:
    """A function of x alone. It is differentiated once by x, not anew for each entry behind x."""
    return xp.with_slopes(value, (x, lambda: _of(x, _slope(x, value))))


def _slope(x: SafeNode, value: SafeNode) -> SafeNode:
    (slope,) = calculus.partials([value], x)
    assert slope is not None
    return slope


def _squares(entries: Sequence[SafeNode]) -> SafeNode:
    total = sum((x * x for x in entries[1:]), entries[0] * entries[0])
    return xp.with_slopes(total, *((x, 2 * x) for x in entries))


def _rescaling(entries: Sequence[SafeNode]) -> SafeNode:
    return xp.rescaling(reduce(xp.maximum, map(abs, entries)))


def _quaternion(v: list[SafeNode]) -> list[SafeNode]:
    # Halved first, since the whole angle may overflow.
    halved = [x / 2 for x in v]
    square = _squares(halved)
    small = square < _HALF_ANGLE**2
    series = xp.series(square, lambda k: (-1) ** k / math.factorial(2 * k + 1), _HALF_ANGLE**2)
    sinc = _of(square, series)

    scale = _rescaling(halved)
    length = xp.sqrt(_squares([x * scale for x in halved])) / scale
    slopes = (partial(lambda place: axis[place], place) for place in range(3))
    half_angle = xp.with_slopes(length, *zip(halved, slopes, strict=True))
    axis: list[SafeNode] = [x / half_angle for x in halved]
    sine = xp.sin(half_angle)

    xyz = [xp.where(small, sinc * x, sine * unit) for x, unit in zip(halved, axis, strict=True)]
    w = xp.with_slopes(xp.cos(half_angle), *zip(halved, (-x for x in xyz), strict=True))
    return [*xyz, w]


@op(v=3, gives="quaternion")
def rotvec_to_quat(v: list[SafeNode]) -> list[SafeNode]:
    """The unit quaternion, as xyzw, of a turn about v by the angle |v|."""
    return _quaternion(v)


@op(v=3)
def rotvec_to_matrix(v: list[SafeNode]) -> list[list[SafeNode]]:
    """The matrix of a turn about v by the angle |v|."""
    x, y, z, w = _quaternion(v)
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]


@op(q=4)
def quat_to_rotvec(q: list[SafeNode]) -> list[SafeNode]:
    """The rotation vector, of length at most π, of a quaternion given as xyzw.

    Only the direction of q counts, and the zero quaternion gives NaN. At a half turn the result
    points along xyz.
    """
    scale = xp.detach(xp.where(q[3] < 0, -1, 1) * _rescaling(q))
    *xyz, w = (x * scale for x in q)
    whole = _squares([*xyz, w])
    divisor = w + _of(whole, xp.sqrt(whole))
    inverse = _of(divisor, 1 / divisor)
    square = _squares([x * inverse for x in xyz])  # of tan(angle / 4)
    series = xp.series(square, lambda k: (-1) ** k / (2 * k + 1), _TANGENT**2)
    root = xp.sqrt(square)
    factor = inverse * _of(square, 4 * xp.where(root < _TANGENT, series, xp.atan(root) / root))
    return [factor * x for x in xyz]


@op(R=(3, 3), gives="quaternion")
def matrix_to_quat(R: list[list[SafeNode]]) -> list[SafeNode]:
    """The unit quaternion, as xyzw and with w at least 0, of a rotation matrix."""
    trace = R[0][0] + R[1][1] + R[2][2]
    xyz = [R[2][1] - R[1][2], R[0][2] - R[2][0], R[1][0] - R[0][1]]
    # Each row of 4 q qᵀ is a multiple of q. That with the largest diagonal entry is far from 0.
    best, size = [*xyz, 1 + trace], 1 + trace
    for i in range(3):
        row = [R[i][j] + R[j][i] + (1 - trace if i == j else 0) for j in range(3)] + [xyz[i]]
        best = [xp.where(row[i] > size, new, old) for new, old in zip(row, best, strict=True)]
        size = xp.maximum(row[i], size)
    length = xp.where(best[3] < 0, -1, 1) * xp.sqrt(_squares(best))
    return [x / length for x in best]


@op(R=(3, 3))
def matrix_to_rotvec(R: list[list[SafeNode]]) -> list[SafeNode]:
    """The rotation vector, of length at most π, of a rotation matrix."""
    return quat_to_rotvec(matrix_to_quat(R))


@op(p=4, q=4, gives="quaternion")
def slerp(p: list[SafeNode], q: list[SafeNode], t: SafeNode) -> list[SafeNode]:
    """A share t, from 0 to 1, of the shorter way from p to q. It is smooth at equal rotations."""
    products = [x * y for x, y in zip(p, q, strict=True)]
    cosine = sum(products[1:], products[0])
    # XLA computes the side anew for each result, and fuses bare products into the sum in only some.
    first, *rest = map(xp.finite, products)
    side = xp.detach(xp.where(sum(rest, first) < 0, -1, 1))
    near = side * cosine
    square = _of(near, acos_squared(near))

    def sinc(of_square: SafeNode) -> SafeNode:
        series = xp.series(of_square, lambda k: (-1) ** k / math.factorial(2 * k + 1), 2.5)
        return _of(of_square, series)

    first, second = (share * sinc(share * share * square) / sinc(square) for share in (1 - t, t))
    return [
        xp.nan_at((t < 0) | (t > 1), first * x + side * second * y)
        for x, y in zip(p, q, strict=True)
    ]
