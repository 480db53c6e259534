"""Which Warp types a call's arguments and parameters take, by their names in generated source."""

import inspect
from typing import Any

import warp as wp

from gradharness.backends import running
from gradharness.backends.base import Call, NotRun
from gradharness.backends.users import UserFunction, parameters_of
from gradharness.floats import FORMATS

_JET_TYPES = ("real", "vec2", "vec3", "quat", "mat2x2", "mat2x3", "mat3x2", "mat3x3")


def definition(name: str) -> str:
    """Of a type such as `vec3`, `quat` or `mat2x3`."""
    if name == "quat":
        return "wp.types.quaternion(real)"
    if name.startswith("mat"):
        return f"wp.types.matrix(({name[3:].replace('x', ', ')}), real)"
    return f"wp.types.vector({name[3:]}, real)"


def parameters_of_func(function: Any) -> list[inspect.Parameter] | None:
    """A builtin has no Python function, but takes its parameters by position."""
    return parameters_of(function.func) if getattr(function, "func", None) else None


def lengths_of(function: Any) -> tuple[int, ...] | None:
    """The lengths of the vectors or square matrices that a function takes, unless generic."""
    if not getattr(function, "func", None) or getattr(function, "user_templates", None):
        return None
    shapes = [_shape(next(iter(types.values()), None)) for types in _overloads(function)]
    if not all(len(set(shape)) == 1 and shape[0] for shape in shapes):
        return None
    return tuple(sorted({shape[0] for shape in shapes}))


def _shape(annotation: Any) -> tuple[int, ...]:
    return tuple(getattr(annotation, "_shape_", ()))


def _overloads(function: Any) -> list[dict[str, Any]]:
    if not getattr(function, "func", None):
        return []
    others = [] if getattr(function, "user_templates", None) else function.user_overloads.values()
    return [one.input_types for one in (function, *others)]


def dtype_name(annotation: Any) -> str:
    """`float32` for wp.float32, float and wp.vec3 alike."""
    scalar = getattr(annotation, "_wp_scalar_type_", annotation)
    name = getattr(scalar, "__name__", str(scalar))
    return {"float": "float32", "int": "int32"}.get(name, name)


def _annotations(call: Call) -> dict[str, Any]:
    """Those of a user's function, from its overload for the call's dtype."""
    user = call.implementation.function
    overloads = _overloads(user.function) if isinstance(user, UserFunction) else []
    fitting = [one for one in overloads if call.dtype in map(dtype_name, list(one.values())[:1])]
    fitting.sort(key=lambda one: _shape(next(iter(one.values()))) != running.point_shapes(call)[0])
    return (fitting or overloads or [{}])[0]


def argument_types(call: Call) -> list[str]:
    """Four numbers are a quaternion if annotated so or, failing that, if named `p` or `q`."""
    annotations = list(_annotations(call).values())
    types = []
    for place, (name, shape) in enumerate(zip(call.args, running.point_shapes(call), strict=True)):
        annotation = annotations[place] if place < len(annotations) else None
        quaternion = (
            wp.types.type_is_quaternion(annotation) if _shape(annotation) else name in ("p", "q")
        )
        if all(written := _shape(annotation)) and written not in ((), shape):
            raise NotRun(f"wrong shape: the function takes {name} of shape {written}, not {shape}")
        kind = ("real", "vec", "mat")[len(shape)] + "x".join(map(str, shape))
        types.append("quat" if quaternion and shape == (4,) else kind)
    return types


def jet_slot(call: Call, place: int) -> str:
    """The type from which an argument's jet is made."""
    name = argument_types(call)[place]
    if name.startswith("mat") and (call.mode == "second" or name not in _JET_TYPES):
        raise NotRun("Warp's jets have matrices only up to 3 by 3, and only at first order")
    if name in _JET_TYPES:
        return name
    if name == "vec4" and call.implementation.kind == "safe":
        return definition("quat")  # safe ops take a quaternion as four numbers
    raise NotRun(f"Warp's jets have no vectors of length {name.removeprefix('vec')}")


def parameter_type(call: Call, place: int) -> str:
    """Safe ops take their parameters exactly, whatever the dtype."""
    if call.implementation.kind == "safe":
        return "wp.float64"
    name = dtype_name(dict(enumerate(_annotations(call).values())).get(place))
    return f"wp.{name}" if name in (*FORMATS, "int32", "bool") else "real"
