"""A `@wp.func` as a function that launches it, and what to tell the owner of a bare kernel."""

from dataclasses import replace
from typing import Any

import numpy as np
import warp as wp

from gradharness.realsize.subject import Request


def as_launches(request: Request) -> Request:
    """On arrays of one entry."""
    function: Any = request.function
    kinds = [*function.input_types.values()] if function.func else []
    kinds += [None] * len(request.args)
    args = tuple(map(_one_entry, request.args, kinds))
    return replace(request, function=lambda *own: wp.map(function, *own), args=args)


def _one_entry(value: Any, kind: Any) -> Any:
    if isinstance(value, wp.array | int | float):
        return value
    numbers = np.array(getattr(value, "value", value))
    shape = numbers.shape
    if hasattr(value, "_wp_scalar_type_"):
        kind, numbers = type(value), numbers.reshape(value._shape_)
    elif kind not in (wp.float32, wp.float64) and not all(getattr(kind, "_shape_", (0,))):
        makers = [lambda: wp.float32, lambda: wp.types.vector(shape[0], float)]
        kind = makers[len(shape)]() if len(shape) < 2 else wp.types.matrix(shape, float)
    return wp.array(numbers[None], kind)


def advice_for(kernel: Any) -> str:
    name, (*inputs, output) = kernel.func.__name__, [x.label for x in kernel.adj.args] or ["out"]
    first, listed = next(iter(inputs), output), ", ".join(inputs)
    return (
        f"{name} is a kernel, which does not say how it is launched. "
        "Check a function that launches it:\n"
        f"    def run({listed}):\n"
        f"        {output} = wp.zeros_like({first}, requires_grad=True)\n"
        f"        wp.launch({name}, dim={first}.shape, inputs=[{listed}], outputs=[{output}])\n"
        f"        return {output}"
    )
