"""What a call of torch is named, what mathematics it does, and how it is written."""

from collections.abc import Sequence
from typing import Any

import torch

from gradharness.lowering.elementwise import formula_for
from gradharness.lowering.safe_ops import spec_name
from gradharness.record.model import Formula, Op, Value

_NAMES = {
    **dict.fromkeys(("truediv", "rtruediv", "rdiv"), "divide"),
    **{"rsub": "sub", "rpow": "pow", "ipow": "pow", "itruediv": "divide", "invert": "not"},
    **{"iadd": "add", "isub": "sub", "imul": "mul", "multiply": "mul", "subtract": "sub"},
    **{"negative": "neg", "sgn": "sign", "logical_and": "and", "logical_or": "or"},
    **{"logical_not": "not", "igamma": "gammainc", "igammac": "gammaincc", "max": "amax"},
    **{"clamp_min": "clip", "clamp_max": "clip", "masked_fill": "where"},
}
_COPIES = (
    *("clone", "contiguous", "float", "double", "half", "bfloat16", "to", "type", "type_as"),
    "to_copy",
)
_REFLECTED = ("__rsub__", "__rdiv__", "__rtruediv__", "__rpow__", "rsub")


def op_name(name: str) -> str:
    """That of its spec, if it has one."""
    bare = name.strip("_").removeprefix("special_").removeprefix("linalg_")
    bare = bare.removesuffix("_forward").removesuffix("_ex")
    return _NAMES.get(bare) or spec_name(bare) or bare


def describe(op: Op, func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """For a call whose tensors are values."""
    op.formula, op.ignored_label = formula_of(name, args, kwargs), kwargs.get("ignore_index")
    op.spell = lambda names: _spelled(func, args, kwargs, dict(zip(op.inputs, names, strict=True)))


def formula_of(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Formula | None:
    """None unless it is one of the plain forms."""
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
    return None if kwargs else formula_for(op, args)


def _is_method(args: Sequence[Any]) -> bool:
    """`x.where(test, y)`, told by a first argument that moves, as no test does."""
    return isinstance(args[0], Value) and args[0].moves


def _spelled(func: Any, args: Any, kwargs: dict[str, Any], names: dict[Value, str]) -> str:
    def text(thing: Any) -> str:
        if isinstance(thing, list | tuple):
            return f"({''.join(text(part) + ', ' for part in thing)})"
        if isinstance(thing, float) and thing - thing != 0:
            return f'float("{thing}")'
        return names[thing] if isinstance(thing, Value) else repr(thing)

    path = torch.overrides.resolve_name(func) or f"torch.{func.__name__}"
    path = f"torch.ops.{path}" if isinstance(func, torch._ops.OpOverload) else path
    parts = [*map(text, args), *(f"{key}={text(x)}" for key, x in kwargs.items())]
    if path.startswith("torch.Tensor."):
        return f"{parts[0]}.{path.removeprefix('torch.Tensor.')}({', '.join(parts[1:])})"
    return f"{path}({', '.join(parts)})"
