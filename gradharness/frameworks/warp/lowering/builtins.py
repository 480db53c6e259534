"""The mathematics of Warp's builtins, on nodes and on arrays of them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import warp as wp

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.lowering import linalg
from gradharness.lowering.arrays import REDUCERS, constants, matmul, norm_of, sum_of
from gradharness.lowering.elementwise import FORMULAS, absolute, atan2, clip, cos, each, sin, trunc
from gradharness.lowering.entries import compare, where


class Quaternion(np.ndarray):
    """As xyzw. Unlike a vector, it has a product."""


def quaternion(entries: Any) -> Quaternion:
    return np.array([*map(g.as_number, entries)], object).view(Quaternion)


def _like(result: Any, *args: Any) -> Any:
    return quaternion(result) if any(isinstance(x, Quaternion) for x in args) else result


def _entrywise(formula: str | Callable[..., Node], *args: Any) -> Any:
    return _like(each(formula, *args)[()], *args)


def _dot(a: Array, b: Array) -> Node:
    return sum_of(each("mul", a, b).flat)


def _cross(a: Array, b: Array) -> Array:
    once, twice = [1, 2, 0], [2, 0, 1]
    return np.asarray(a[once] * b[twice] - a[twice] * b[once])


def _multiply(a: Any, b: Any) -> Any:
    if isinstance(a, Quaternion) and isinstance(b, Quaternion):
        vector = a[:3] * b[3] + b[:3] * a[3] + _cross(a, b)
        return quaternion([*vector, a[3] * b[3] - _dot(a[:3], b[:3])])
    if not (np.ndim(a) and np.ndim(b)):
        return _entrywise("mul", a, b)
    product = matmul(np.atleast_2d(a), b if b.ndim == 2 else b[:, None])
    return product if a.ndim == b.ndim else product.ravel()


def _extreme(name: str, a: Any, b: Any = None) -> Any:
    return REDUCERS[name](list(a)) if b is None else _entrywise(f"{name}imum", a, b)


def _normalize(v: Array) -> Array:
    length = norm_of(list(v))
    of_zero = constants(np.eye(4)[3] if isinstance(v, Quaternion) else np.zeros(len(v)))
    return _like(each("where", compare(">", length, 0), v / length, of_zero), v)


def _inverse(a: Array) -> Array:
    volume = linalg.determinant(a)
    return each("where", compare("==", volume, 0), 0, linalg.adjugate(a) / volume)


def _skew(v: Array) -> Array:
    return np.stack([_cross(v, unit) for unit in linalg.identity(3)], 1)


def _smoothstep(low: Node, high: Node, x: Node) -> Node:
    share = clip((x - low) / (high - low), 0, 1)
    return share**2 * (3 - 2 * share)


def _conjugate(q: Quaternion) -> Quaternion:
    return quaternion([*-q[:3], q[3]])


def _rotate(q: Quaternion, v: Array) -> Array:
    axis, w = np.asarray(q[:3]), q[3]
    return np.asarray(v * (2 * w**2 - 1) + 2 * (axis * _dot(axis, v) + _cross(axis, v) * w))


def _from_axis_angle(axis: Array, angle: Node) -> Quaternion:
    return quaternion([*axis * sin(angle / 2), cos(angle / 2)])


def _to_axis_angle(q: Quaternion) -> tuple[Array, Node]:
    vector = np.asarray(q[:3])
    axis = _normalize(vector) * where(compare("<", q[3], 0), -1, 1)
    return axis, 2 * atan2(norm_of(list(vector)), absolute(q[3]))


def _slerp(start: Quaternion, end: Quaternion, share: Node) -> Quaternion:
    axis, angle = _to_axis_angle(_multiply(_conjugate(start), end))
    return quaternion(_multiply(start, _from_axis_angle(axis, share * angle)))


def _roll_pitch_yaw(*angles: Node) -> Quaternion:
    roll, pitch, yaw = map(_from_axis_angle, linalg.identity(3), angles)
    return quaternion(_multiply(yaw, _multiply(pitch, roll)))


def _from_matrix(m: Array) -> Quaternion:
    """Each row is parallel to the quaternion. Warp takes one that cannot be short."""
    r = m[:3, :3]
    trace = sum_of(r.diagonal())
    twist = [r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]]
    x, y, z = (
        np.array([*row, w], object)
        for row, w in zip(r + r.T + linalg.identity(3) * (1 - trace), twist, strict=True)
    )
    a, b, c = r.diagonal()
    chosen = each("where", compare(">", b, a), y, x)
    chosen = each("where", compare(">", c, FORMULAS["maximum"](a, b)), z, chosen)
    chosen = each("where", compare(">=", trace, 0), np.array([*twist, 1 + trace], object), chosen)
    return quaternion(chosen / norm_of(list(chosen)))


# Warp's names for the shared formulas, where they differ.
FORMULA_NAMES = {
    "clamp": "clip",
    "div": "divide",
    "cw_div": "divide",
    "cw_mul": "mul",
    "mod": "fmod",
}


@cache
def integer_rule(name: str) -> Callable[..., Any] | None:
    """Of a builtin that means something else for integers."""
    # Only the later releases round `//` downwards.
    if name in ("div", "cw_div") or (name == "floordiv" and wp.floordiv(-1, 2) == 0):
        return partial(_entrywise, lambda x, y: trunc(x / y))
    return None


# Their adjoints test for the edge themselves.
GUARDED = ("length", "normalize", "acos", "asin", "atan2", "inverse", "quat_to_axis_angle")

BUILTINS: dict[str, Callable[..., Any]] = {
    **{name: partial(_entrywise, name) for name in FORMULAS},
    **{name: partial(_entrywise, formula) for name, formula in FORMULA_NAMES.items()},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    **{name: lambda v, name=name: REDUCERS[name](list(v)) for name in ("argmax", "argmin")},
    # Warp clamps the argument of these two, and its sign of 0 is 1.
    "acos": lambda x: g.call("acos", clip(x, -1, 1)),
    "asin": lambda x: g.call("asin", clip(x, -1, 1)),
    "sign": partial(_entrywise, lambda x: where(compare("<", x, 0), -1, 1)),
    "step": lambda x: where(compare("<", x, 0), 1, 0),
    "value": lambda x: x,
    "nonzero": lambda x: where(x, 1, 0),
    "isfinite": lambda x: REDUCERS["all"](list(each("isfinite", x).flat)),
    "isnan": lambda x: REDUCERS["any"](list(each("isnan", x).flat)),
    "isinf": lambda x: REDUCERS["any"](list(each("isinf", x).flat)),
    "floordiv": partial(_entrywise, lambda x, y: FORMULAS["floor"](x / y)),
    "degrees": lambda x: x * 180 / g.PI,
    "radians": lambda x: x * g.PI / 180,
    "lerp": lambda a, b, share: a * (1 - share) + b * share,
    "smoothstep": _smoothstep,
    "mul": _multiply,
    **dict.fromkeys(("dot", "ddot"), _dot),
    "cross": _cross,
    "skew": _skew,
    "outer": lambda a, b: a[:, None] * b,
    "length": lambda v: norm_of(list(v)),
    "length_sq": lambda v: _dot(v, v),
    "normalize": _normalize,
    "transpose": lambda a: a.T,
    "trace": lambda a: sum_of(a.diagonal()),
    "determinant": linalg.determinant,
    "inverse": _inverse,
    "diag": lambda v: each(g.mul, linalg.identity(len(v)), v),
    "get_diag": lambda a: a.diagonal(),
    "matrix_from_rows": lambda *rows: np.stack(rows),
    "matrix_from_cols": lambda *columns: np.stack(columns, 1),
    "quat_inverse": _conjugate,
    "quat_rotate": _rotate,
    "quat_rotate_inv": lambda q, v: _rotate(_conjugate(q), v),
    "quat_to_matrix": lambda q: np.stack([_rotate(q, unit) for unit in linalg.identity(3)], 1),
    "quat_from_axis_angle": _from_axis_angle,
    "quat_from_matrix": _from_matrix,
    "quat_to_axis_angle": _to_axis_angle,
    "quat_slerp": _slerp,
    "quat_rpy": _roll_pitch_yaw,
}
