"""What a call of torch is named, what mathematics it does, and how it is written."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch

from gradharness.diagnosis.record import Formula, Value
from gradharness.trace.elementwise import takes
from gradharness.trace.torch.rules import public_name

_NAMES = {
    **dict.fromkeys(("truediv", "rtruediv", "rdiv"), "divide"),
    **{"rsub": "sub", "rpow": "pow", "ipow": "pow", "itruediv": "divide", "invert": "not"},
    **{"iadd": "add", "isub": "sub", "imul": "mul", "multiply": "mul", "subtract": "sub"},
    **{"negative": "neg", "sgn": "sign", "logical_and": "and", "logical_or": "or"},
    **{"logical_not": "not"},
}
_COPIES = ("clone", "contiguous", "float", "double", "half", "bfloat16", "to", "type", "type_as")
_REFLECTED = ("__rsub__", "__rdiv__", "__rtruediv__", "__rpow__", "rsub")


def op_name(name: str) -> str:
    bare = name.strip("_")
    return _NAMES.get(bare) or public_name(bare)


def formula_of(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Formula | None:
    """For a call whose tensors are values. None unless it is one of the plain forms."""
    bare, op = name.strip("_"), op_name(name)
    kwargs = {key: x for key, x in kwargs.items() if key != "inplace" and x is not None}
    if bare in _COPIES:
        return Formula("copy", args[:1])
    if op == "clip":
        keys = ("max",) if bare == "clamp_max" else ("min", "max")
        bounds = dict(zip(keys, args[1:], strict=False)) | kwargs
        low, high = (bounds.get(key) for key in ("min", "max"))
        limits = (-torch.inf if low is None else low, torch.inf if high is None else high)
        args, kwargs = (args[0], *limits), {}
    elif bare == "masked_fill" and len(args) == 3:
        args = (args[1], args[2], args[0])
    elif name in _REFLECTED:
        args = args[::-1]
    if op == "where" and name == "where" and len(args) == 3 and _is_method(args):
        args = (args[1], args[0], args[2])
    is_plain = not kwargs and all(isinstance(x, Value | Real) for x in args)
    return Formula(op, args) if is_plain and takes(op, len(args)) else None


def _is_method(args: Sequence[Any]) -> bool:
    """`x.where(test, y)`, told by a first argument that moves, as no test does."""
    return isinstance(args[0], Value) and args[0].moves


def spelled(func: Any, args: Any, kwargs: dict[str, Any], names: dict[Value, str]) -> str:
    def text(thing: Any) -> str:
        if isinstance(thing, list | tuple):
            return f"({''.join(text(part) + ', ' for part in thing)})"
        if isinstance(thing, float) and thing - thing != 0:
            return f'float("{thing}")'
        return names[thing] if isinstance(thing, Value) else repr(thing)

    path = torch.overrides.resolve_name(func) or f"torch.{func.__name__}"
    parts = [*map(text, args), *(f"{key}={text(x)}" for key, x in kwargs.items())]
    if path.startswith("torch.Tensor."):
        return f"{parts[0]}.{path.removeprefix('torch.Tensor.')}({', '.join(parts[1:])})"
    return f"{path}({', '.join(parts)})"
