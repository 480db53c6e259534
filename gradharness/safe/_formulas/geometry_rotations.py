"""Maps between rotation vectors, quaternions (as xyzw) and matrices, smooth at the identity."""

import math
from collections.abc import Sequence

from gradharness.safe._graph import xp
from gradharness.safe._graph.node import Node
from gradharness.safe._graph.registry import op

# Below these squares a series is used: the closed forms' derivatives cancel there.
_HALF_ANGLE_SQUARED = 1.0
_TANGENT_SQUARED = 0.1  # of a quarter of the angle


def _squares(entries: Sequence[Node]) -> Node:
    return sum((x * x for x in entries[1:]), entries[0] * entries[0])


def _rescaled(entries: Sequence[Node]) -> tuple[list[Node], Node]:
    largest = abs(entries[0])
    for x in entries[1:]:
        largest = xp.maximum(largest, abs(x))
    scale = xp.rescaling(largest)
    return [x * scale for x in entries], scale


def _quaternion(v: list[Node]) -> list[Node]:
    # Halved first, since the whole angle may overflow.
    halved = [x / 2 for x in v]
    square = _squares(halved)
    small = square < _HALF_ANGLE_SQUARED
    sinc = xp.series(square, lambda k: (-1) ** k / math.factorial(2 * k + 1), _HALF_ANGLE_SQUARED)

    scaled, scale = _rescaled(halved)
    root = xp.sqrt(_squares(scaled))
    axis = [x / root for x in scaled]
    half_angle = xp.with_slopes(root / scale, *zip(halved, axis, strict=True))
    sine = xp.sin(half_angle)
    xyz = [xp.where(small, sinc * x, sine * unit) for x, unit in zip(halved, axis, strict=True)]
    w = xp.with_slopes(
        xp.cos(half_angle), *((x, -part) for x, part in zip(halved, xyz, strict=True))
    )
    return [*xyz, w]


@op(v=3, gives_quaternion=True)
def rotvec_to_quat(v: list[Node]) -> list[Node]:
    """The unit quaternion, as xyzw, of a turn about v by the angle |v|."""
    return _quaternion(v)


@op(v=3)
def rotvec_to_matrix(v: list[Node]) -> list[list[Node]]:
    """The matrix of a turn about v by the angle |v|."""
    x, y, z, w = _quaternion(v)
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]


@op(q=4)
def quat_to_rotvec(q: list[Node]) -> list[Node]:
    """The rotation vector, of length at most π, of a quaternion given as xyzw.

    Only the direction of q counts, and the zero quaternion gives NaN. At a half turn the result
    points along xyz.
    """
    side = xp.where(q[3] < 0, -1, 1)
    *xyz, w = _rescaled([x * side for x in q])[0]
    divisor = w + xp.sqrt(_squares([*xyz, w]))
    tangents = [x / divisor for x in xyz]  # the axis times tan(angle / 4)
    square = _squares(tangents)
    series = xp.series(square, lambda k: (-1) ** k / (2 * k + 1), _TANGENT_SQUARED)
    root = xp.sqrt(square)
    factor = 4 * xp.where(square < _TANGENT_SQUARED, series, xp.atan(root) / root)
    return [factor * tangent for tangent in tangents]
