"""An op as a Warp function that writes each overload when a kernel first needs it.

Overloads cannot be listed beforehand, since vectors and jets come in any size.
"""

import hashlib
import linecache
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import warp as wp

from gradharness.safe._graph.node import precision_for
from gradharness.safe._graph.registry import ANY, FLOAT64, OpDefinition, trace
from gradharness.safe._wiring.signatures import checked_size
from gradharness.safe._wiring.warp_snippets import snippets
from gradharness.safe._wiring.warp_types import WarpType, layout_of

_FOR_FLOATS = """\
@wp.func_native(*snippets)
def {name}({typed}) -> Result: ...
"""

# A native function cannot return a struct.
_FOR_JETS = """\
@wp.func_native(*snippets)
def {name}_into({typed}, ret: wp.ref[Result]): ...
@wp.func
def {name}({typed}):
    ret = Result()
    {name}_into({args}, ret)
    return ret
"""


@cache
def _digest() -> str:
    """Warp keys its kernel cache on source text, so that text must change with the formulas."""
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _define(name: str, source: str, scope: dict[str, Any]) -> Any:
    """A function whose source Warp can read."""
    filename = f"<{scope['__name__']}.{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), scope)
    return scope[name]


class SafeFunction(wp.Function):
    def __init__(self, op: OpDefinition) -> None:
        self.op = op
        self.written: dict[tuple[tuple[str, Any], ...], wp.Function] = {}
        names = [f"{name}: Any" for name in op.args]
        names += [f"{name}: Any = {value!r}" for name, value in op.params.items()]
        module = "gradharness.safe.warp"
        scope = {"__name__": module, "Any": Any, "inf": math.inf}
        stub = _define(op.name, f"def {op.name}({', '.join(names)}):\n    '{_digest()}'\n", scope)
        key = f"safe_{op.name}"
        super().__init__(stub, key, "", module=wp.get_module(module), scope_locals={})
        self.__name__, self.__module__, self.__doc__ = op.name, module, op.formula.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.op.name} can only be called from a Warp kernel or function")

    def get_overload(self, arg_types: Sequence[Any], kwarg_types: Mapping[str, Any]) -> Any:
        types = self.signature.bind(*arg_types, **kwarg_types).arguments
        # Warp also asks while it hashes a caller, when it does not know every type yet.
        if any(map(_is_open, types.values())):
            return None
        key = tuple(types.items())
        if key not in self.written:
            name = f"safe_{self.op.name}_{len(self.written)}"
            self.written[key] = _overload(self.op, name, types)
        return self.written[key]


def _is_open(kind: Any) -> bool:
    entry = getattr(kind, "_wp_scalar_type_", kind)
    return entry is Any or isinstance(entry, TypeVar) or 0 in getattr(kind, "_shape_", ())


def _overload(op: OpDefinition, name: str, types: Mapping[str, Any]) -> wp.Function:
    args = {arg: _layout(op, arg, types[arg]) for arg in op.args}
    leading = max(args.values(), key=lambda layout: layout.order)
    space = leading.order, leading.width
    for layout in args.values():
        other_space = layout.order and (layout.order, layout.width) != space
        other_length = op.takes_any_length and layout.shape != leading.shape
        if layout.dtype is not leading.dtype or other_space or other_length:
            raise TypeError(f"{op.name}: {' and '.join(args)} must have the same type")
    params = [param for param in op.params if param in types]
    for param in params:
        _check_parameter(op, param, types[param], leading)

    size = checked_size(op, [layout.shape for layout in args.values()])
    values = tuple(FLOAT64 if param in types else value for param, value in op.params.items())
    program, shape = trace(op, precision_for(leading.dtype.__name__), values, size)
    if program.outputs[0].is_vector:
        result = leading
    else:
        result = replace(leading, shape=shape, is_quaternion=op.gives == "quaternion")

    # Overloads have a module of their own, so that adding one does not unload anybody's kernels.
    scope = {"__name__": "gradharness.safe.warp.overloads", "Result": result.warp_type()}
    scope |= {f"Type_{arg}": kind for arg, kind in types.items()}
    scope |= {"wp": wp, "snippets": snippets(program, args, params, result)}
    signature = ", ".join(f"{arg}: Type_{arg}" for arg in types)
    template = _FOR_JETS if result.order else _FOR_FLOATS
    return _define(name, template.format(name=name, typed=signature, args=", ".join(types)), scope)


def _layout(op: OpDefinition, name: str, kind: Any) -> WarpType:
    layout, length = layout_of(kind), op.args[name]
    if length is None:
        fits, wanted = layout and not layout.shape, "a float"
    elif length == ANY:
        fits, wanted = layout and bool(layout.shape), "a vector of floats"
    elif isinstance(length, tuple):
        fits = layout and len(layout.shape) == len(length)
        wanted = f"a {'matrix' if length[1:] else 'vector'} of floats"
    else:
        fits, wanted = layout and layout.shape == (length,), f"a vector of {length} floats"
    if layout is None or not fits:
        raise TypeError(f"{op.name}: {name} must be {wanted}, or a jet of one")
    return layout


def _check_parameter(op: OpDefinition, name: str, kind: Any, leading: WarpType) -> None:
    layout = layout_of(kind)
    if kind is int or wp.types.type_is_int(kind) or layout == WarpType(wp.float64):
        return
    if layout is None or layout != WarpType(layout.dtype):
        raise TypeError(f"{op.name}: the parameter {name} must be a plain number")
    if leading.dtype is wp.float64:
        raise TypeError(f"{op.name}: write {name} as wp.float64(...), or it would lose digits")
