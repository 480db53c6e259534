"""What Warp's types make: numbers, vectors, matrices and quaternions."""

from typing import Any

import numpy as np
import warp as wp

from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.floats import FORMATS
from gradharness.trace import entries
from gradharness.trace.arrays import constants
from gradharness.trace.elementwise import each, trunc
from gradharness.trace.limits import unknown_op
from gradharness.trace.path import Path
from gradharness.trace.warp.builtins import Quaternion, quaternion

CONSTRUCTORS = ("vector", "matrix", "quaternion", "identity", "quat_identity")


def is_traced(value: Any) -> bool:
    return isinstance(value, Node | np.ndarray)


def to_nodes(value: Any, path: Path) -> Any:
    """Of a literal, or of a constant of one of Warp's types."""
    if is_traced(value):
        return value
    if hasattr(value, "_shape_"):
        array = constants(np.array(value).reshape(value._shape_))
        return quaternion(array) if wp.types.type_is_quaternion(type(value)) else array
    if isinstance(number := getattr(value, "value", value), int | float | np.number):
        return entries.literal(number, path.fmt)
    raise unknown_op(type(value).__name__, "only numbers, vectors, matrices and quaternions are")


def type_of(value: Any, path: Path) -> Any:
    real = getattr(wp, path.fmt.name)
    if not is_traced(value):
        return type(value)
    if isinstance(value, Quaternion):
        return wp.types.quaternion(real)
    if isinstance(value, Node):
        return real
    return (
        wp.types.matrix(value.shape, real) if value.ndim > 1 else wp.types.vector(len(value), real)
    )


def construct(kind: type, args: list[Any], path: Path) -> Any:
    scalar = getattr(kind, "_wp_scalar_type_", kind)
    fmt = FORMATS.get({"float": "float32"}.get(scalar.__name__, scalar.__name__))
    parts: list[Any] = [
        entries.literal(x, fmt) if type(x) is float else to_nodes(x, path) for x in args
    ]
    flat = np.array([g.as_number(x) for part in parts for x in np.ravel(part)] or [g.ZERO], object)
    path.cast(flat, fmt)
    shape = getattr(kind, "_shape_", ())
    if wp.types.type_is_transformation(kind) or not (fmt or _is_plain(scalar)):
        raise unknown_op(kind.__name__)
    if not fmt and not shape and not any(map(is_traced, args)):
        return (bool if scalar.__name__ == "bool" else int)(*args)
    if not fmt:
        flat = each(entries.truth if scalar.__name__ == "bool" else trunc, flat)
    array = np.resize(flat, shape)[()]
    return quaternion(array) if wp.types.type_is_quaternion(kind) else array


def _is_plain(scalar: type) -> bool:
    return scalar.__name__ == "bool" or scalar is int or wp.types.type_is_int(scalar)


def construct_by_name(name: str, args: list[Any], keywords: dict[str, Any], path: Path) -> Any:
    """For the builtins that take their type as keywords."""
    real = keywords.get("dtype") or getattr(wp, path.fmt.name)
    if name == "identity":
        return constants(np.eye(keywords.get("n") or args[0]))
    if name in ("quaternion", "quat_identity"):
        entries = [0.0, 0.0, 0.0, 1.0] if name == "quat_identity" else args
        return construct(wp.types.quaternion(real), entries, path)
    if name == "matrix":
        return construct(wp.types.matrix(keywords["shape"], real), args, path)
    length = keywords.get("length") or sum(np.size(to_nodes(x, path)) for x in args)
    return construct(wp.types.vector(length, real), args, path)
