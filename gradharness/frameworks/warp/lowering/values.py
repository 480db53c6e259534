"""What Warp's types make: numbers, vectors, matrices and quaternions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from warp._src.context import builtin_functions

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.floats import FORMATS, Format
from gradharness.frameworks.warp.lowering.builtins import Quaternion, quaternion
from gradharness.lowering import entries
from gradharness.lowering.arrays import constants
from gradharness.lowering.elementwise import each, trunc
from gradharness.lowering.limits import Refusal, unknown_op
from gradharness.lowering.path import Path

CONSTRUCTORS = ("vector", "matrix", "quaternion", "identity", "quat_identity")
_OF_TYPE = ("dtype", "length", "shape")


@dataclass(frozen=True)
class Typed:
    """Entries of another scalar type than the dtype in hand, such as integers."""

    entries: Any
    scalar: type


def is_traced(value: Any) -> bool:
    return isinstance(value, Node | np.ndarray | Typed)


def to_nodes(value: Any, path: Path) -> Any:
    """Of a literal, or of a constant of one of Warp's types."""
    if is_traced(value):
        return value.entries if isinstance(value, Typed) else value
    if hasattr(value, "_shape_"):
        array = constants(np.array(value).reshape(value._shape_))
        return quaternion(array) if wp.types.type_is_quaternion(type(value)) else array
    if isinstance(number := getattr(value, "value", value), int | float | np.number):
        return entries.literal(
            number, path.fmt if isinstance(number, float | np.floating) else None
        )
    raise unknown_op(type(value).__name__, "only numbers, vectors, matrices and quaternions are")


def scalar_in(kind: Any) -> Any:
    """`wp.float32` for itself, for `float`, for `wp.vec3` and for a reference to one."""
    kind = referred(kind)
    scalar = getattr(kind, "_wp_scalar_type_", kind)
    return {float: wp.float32, int: wp.int32, bool: wp.bool}.get(scalar, scalar)


def referred(kind: Any) -> Any:
    return getattr(kind, "value_type", kind)


def scalar_of(value: Any, path: Path) -> Any:
    if isinstance(value, Typed):
        return value.scalar
    if not is_traced(value):
        return scalar_in(type(value))
    return wp.bool if np.ravel(value)[0].is_condition else getattr(wp, path.fmt.name)


def is_integer(scalar: Any) -> bool:
    return isinstance(scalar, type) and bool(wp.types.type_is_int(scalar))


def format_of(scalar: Any) -> Format | None:
    return FORMATS.get(getattr(scalar, "__name__", ""))


def typed(nodes: Any, scalar: Any, path: Path) -> Any:
    """As a value of this type. Truth values stay what they are."""
    if isinstance(nodes, tuple):
        return tuple(typed(member, scalar, path) for member in nodes)
    if scalar in (wp.bool, getattr(wp, path.fmt.name)) or np.ravel(nodes)[0].is_condition:
        return nodes
    if is_integer(scalar):
        nodes = path.integers.fitted(nodes, scalar.__name__)[()]
    return Typed(nodes, scalar)


def common_scalar(operands: Sequence[Any], path: Path) -> Any:
    """That of a builtin's result. A literal goes along with the other operands."""
    scalars = [scalar_of(x, path) for x in sorted(operands, key=lambda x: type(x) in (int, float))]
    numeric = [scalar for scalar in scalars if scalar is not wp.bool] or [wp.bool]
    return next((scalar for scalar in numeric if not is_integer(scalar)), numeric[0])


def whole_number(key: Any, path: Path) -> Any:
    """An index or a count, as Python needs it."""
    if isinstance(key, tuple):
        return tuple(whole_number(part, path) for part in key)
    if isinstance(key, slice):
        return slice(*whole_number((key.start, key.stop, key.step), path))
    if not is_traced(key):
        return getattr(key, "value", key)
    if (number := path.decide_number(to_nodes(key, path))) is None:
        raise Refusal("cannot trace an index or a count that is computed from a float")
    return number


def type_of(value: Any, path: Path) -> Any:
    if not is_traced(value):
        return type(value)
    real, value = scalar_of(value, path), to_nodes(value, path)
    if isinstance(value, Quaternion):
        return wp.types.quaternion(real)
    if isinstance(value, Node):
        return real
    return (
        wp.types.matrix(value.shape, real) if value.ndim > 1 else wp.types.vector(len(value), real)
    )


def construct(kind: type, args: list[Any], path: Path) -> Any:
    scalar = scalar_in(kind)
    fmt = format_of(scalar)
    parts: list[Any] = [
        entries.literal(x, fmt) if type(x) is float else to_nodes(x, path) for x in args
    ]
    flat = np.array([g.as_number(x) for part in parts for x in np.ravel(part)] or [g.ZERO], object)
    path.cast(flat, fmt)
    shape = getattr(kind, "_shape_", ())
    if wp.types.type_is_transformation(kind) or not (
        fmt or scalar is wp.bool or is_integer(scalar)
    ):
        raise unknown_op(kind.__name__)
    if scalar is wp.bool:
        flat = each(entries.truth, flat)
    elif not fmt and not all(is_integer(scalar_of(x, path)) for x in args):
        flat = each(trunc, flat)
    array = np.resize(flat, shape)[()]
    return typed(quaternion(array) if wp.types.type_is_quaternion(kind) else array, scalar, path)


def in_order(name: str, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """The arguments of a builtin or of a constructor, as if they had been given by position."""
    if not keywords:
        return list(args)
    for overload in getattr(builtin_functions.get(name), "overloads", ()):
        rest = [key for key in overload.input_types if key not in _OF_TYPE][len(args) :]
        if set(rest[: len(keywords)]) == set(keywords):
            return [*args, *(keywords[key] for key in rest[: len(keywords)])]
    raise unknown_op(name, f"it has the keywords {', '.join(keywords)}")


def constructor_of(kind: type) -> str:
    """The builtin that takes this type's arguments."""
    if wp.types.type_is_quaternion(kind):
        return "quaternion"
    return (kind.__name__, "vector", "matrix")[len(getattr(kind, "_shape_", ()))]


def construct_by_name(name: str, args: list[Any], keywords: dict[str, Any], path: Path) -> Any:
    """For the builtins that take their type as keywords."""
    given = {key: value for key, value in keywords.items() if key not in _OF_TYPE}
    args = args if name == "identity" else in_order(name, args, given)
    is_typed = args and name != "identity" and any(type(x) is not float for x in args)
    real = common_scalar(args, path) if is_typed else getattr(wp, path.fmt.name)
    real = scalar_in(keywords.get("dtype") or real)
    if name == "identity":
        size = keywords.get("n") or args[0]
        return typed(constants(np.eye(whole_number(size, path))), real, path)
    if name in ("quaternion", "quat_identity"):
        entries = [0.0, 0.0, 0.0, 1.0] if name == "quat_identity" else args
        return construct(wp.types.quaternion(real), entries, path)
    if name == "matrix":
        return construct(wp.types.matrix(whole_number(keywords["shape"], path), real), args, path)
    length = keywords.get("length") or sum(np.size(to_nodes(x, path)) for x in args)
    return construct(wp.types.vector(whole_number(length, path), real), args, path)
