"""Padding, pools and convolutions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.lowering.arrays import matmul, reduce
from gradharness.lowering.limits import unknown_op


def _pad(x: Array, filler: Node, config: Sequence[tuple[int, int, int]]) -> Array:
    """For each axis: the entries before, after and between. A negative count cuts."""
    for axis, (before, after, between) in enumerate(config):
        places = before + np.arange(x.shape[axis]) * (between + 1)
        size = (places[-1] + 1 if len(places) else before) + after
        kept = (places >= 0) & (places < size)
        lines = np.moveaxis(x, axis, 0)
        padded = np.full((size, *lines.shape[1:]), filler, object)
        padded[places[kept]] = lines[kept]
        x = np.moveaxis(padded, 0, axis)
    return x


def _windows(
    x: Array, filler: Node, sizes: Any, strides: Any, padding: Any, spread: Any, dilation: Any
) -> Array:
    """The axes of the windows' places, then those within a window."""
    x = _pad(x, filler, [(*ends, step - 1) for ends, step in zip(padding, spread, strict=True)])
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation, strict=True)]
    steps = tuple(slice(None, None, step) for step in (*strides, *dilation))
    return sliding_window_view(x, spans)[steps]


def _pool(
    reducer: str, neutral: float, x: Array, window_dimensions: Any, window_strides: Any,
    padding: Any, base_dilation: Any, window_dilation: Any, **_: Any,
) -> Array:  # fmt: skip
    layout = (window_dimensions, window_strides, padding, base_dilation, window_dilation)
    return reduce(reducer, _windows(x, g.constant(neutral), *layout), range(x.ndim, 2 * x.ndim))


def _convolution(
    x: Array, kernel: Array, window_strides: Any, padding: Any, lhs_dilation: Any,
    rhs_dilation: Any, dimension_numbers: Any, feature_group_count: int, batch_group_count: int,
    **_: Any,
) -> Array:  # fmt: skip
    if batch_group_count > 1:
        raise unknown_op("conv_general_dilated", "it groups its batch")
    x, kernel = (
        x.transpose(dimension_numbers.lhs_spec),
        kernel.transpose(dimension_numbers.rhs_spec),
    )
    features = kernel.shape[1]
    windows = _windows(
        x,
        g.ZERO,
        (1, *kernel.shape[1:]),
        (1, features, *window_strides),
        ((0, 0), (0, 0), *padding),
        (1, 1, *lhs_dilation),
        (1, 1, *rhs_dilation),
    )
    batch, groups, *places = windows.shape[: x.ndim]
    patches = windows.reshape(batch, groups, -1, kernel[0].size)
    weights = kernel.reshape(feature_group_count, -1, kernel[0].size)
    result = matmul(weights, patches.swapaxes(-1, -2)).reshape(batch, len(kernel), *places)
    return result.transpose(np.argsort(dimension_numbers.out_spec))


RULES: dict[str, Callable[..., Any]] = {
    "pad": lambda x, filler, padding_config, **_: _pad(x, filler.item(), padding_config),
    "reduce_window_sum": partial(_pool, "sum", 0),
    "reduce_window_max": partial(_pool, "max", -np.inf),
    "reduce_window_min": partial(_pool, "min", np.inf),
    "conv_general_dilated": _convolution,
}
