"""The public functions of the array frameworks, each with its op's own signature."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from gradharness.safe._graph.registry import COMPLEX, OpDefinition


def define(op: OpDefinition, module: str, call: Callable[..., Any], axis: str, keep: str) -> Any:
    """A function that runs `call(name, args, params, axis, keep)`.

    It is compiled from text, since torch.compile takes closures that share their code for one
    function, and refuses to compile more than a few of them.
    """
    signature = [*op.args, *(f"{name}={value!r}" for name, value in op.params.items())]
    options = "-1, False"
    if op.takes_any_length:
        signature += [f"{axis}=-1", f"{keep}=False"]
        options = f"{axis}, {keep}"
    # As in the frameworks' own clip, None stands for no bound.
    params = [
        f"{value} if {name} is None else {name}" if math.isinf(value) else name
        for name, value in op.params.items()
    ]
    source = (
        f"def {op.name}({', '.join(signature)}):\n"
        f"    return call({op.name!r}, [{', '.join(op.args)}], [{', '.join(params)}], {options})"
    )
    scope: dict[str, Any] = {"call": call, "inf": math.inf}
    exec(compile(source, f"<{module}.{op.name}>", "exec"), scope)
    function = scope.pop(op.name)
    function.__module__ = module
    function.__doc__ = op.formula.__doc__
    return function


def check_axis(op: OpDefinition, axis: Any) -> None:
    if not isinstance(axis, (int, Integral)):  # the check for Integral alone is slow
        raise TypeError(f"{op.name} works along one axis, given as an integer, not {axis!r}")


def checked_size(op: OpDefinition, shapes: Sequence[tuple[int, ...]]) -> int:
    """The size that N stands for in an op's shapes, or else 0."""
    size = shapes[0][-1] if op.most and shapes[0] else 0
    if op.most and not 0 < size <= op.most:
        raise ValueError(f"{op.name} takes matrices of at least one row, not shape {shapes[0]}")
    for (name, length), shape in zip(op.args.items(), shapes, strict=True):
        wanted = () if length == COMPLEX else op.shape_of(name, size)
        if length not in (None, COMPLEX) and not shape:
            raise ValueError(f"{op.name}: {name} must be a vector, not a single number")
        if len(wanted) == 1 and shape[-1:] != wanted:
            raise ValueError(
                f"{op.name}: the last axis of {name} must have {wanted[0]} entries: {shape}"
            )
        if len(wanted) == 2 and shape[-2:] != wanted:
            raise ValueError(
                f"{op.name}: the last axes of {name} must have shape {wanted}: {shape}"
            )
    return int(size)
