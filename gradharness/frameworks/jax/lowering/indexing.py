"""XLA's gathers, scatters and dynamic slices, at indices that may depend on the inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.lowering import entries
from gradharness.lowering.arrays import constants, lookup, positions, store
from gradharness.lowering.elementwise import FORMULAS, each


def _coordinates(
    operand: Sequence[int], indices: Array, shape: Sequence[int], numbers: Any, clipped: bool
) -> list[Array]:
    """For each axis of the operand, where each entry of an array of slices lies.

    The dimension numbers of a gather and of a scatter mean the same, in the same order.
    """
    window_axes, dropped, indexed, operand_batch, indices_batch = numbers
    places = np.indices(shape)
    batch = [places[k] for k in range(len(shape)) if k not in window_axes]
    kept = [k for k in range(len(operand)) if k not in (*dropped, *operand_batch)]
    windows = dict(zip(kept, window_axes, strict=True))
    coordinates = []
    for axis, size in enumerate(operand):
        offset = constants(places[windows[axis]] if axis in windows else np.zeros(shape, int))
        start: Any = 0
        if axis in operand_batch:
            start = constants(batch[indices_batch[operand_batch.index(axis)]])
        elif axis in indexed:
            start = indices[(*batch, indexed.index(axis))]
            width = shape[windows[axis]] if axis in windows else 1
            if clipped:
                start = each("clip", start, 0, size - width)
            elif width > 1:  # a window that lies partly outside counts as wholly outside
                fits = each("and", each("ge", start, 0), each("le", start, size - width))
                start = each("where", fits, start, size)
        coordinates.append(each("add", start, offset))
    return coordinates


def _gather(
    x: Array, indices: Array, shape: Any, dimension_numbers: Any, mode: Any, fill_value: Any,
    **_: Any,
) -> Array:  # fmt: skip
    fills = mode.name == "FILL_OR_DROP"
    coordinates = _coordinates(x.shape, indices, shape, dimension_numbers, not fills)
    filler = np.nan if fill_value is None else np.asarray(fill_value, float).item()
    return lookup(x, coordinates, entries.literal(filler) if fills else None)


def scatter(
    combine: Callable[[Node, Node], Node] | None, x: Array, indices: Array, updates: Array,
    dimension_numbers: Any, mode: Any, **_: Any,
) -> Array:  # fmt: skip
    places = _coordinates(x.shape, indices, updates.shape, dimension_numbers, mode.name == "CLIP")
    return store(x, places, updates, combine)


def _window(whole: Sequence[int], starts: Sequence[Array], shape: Sequence[int]) -> list[Array]:
    axes = zip(starts, whole, shape, positions(shape), strict=True)
    return [each("clip", start, 0, size - width) + offset for start, size, width, offset in axes]


RULES: dict[str, Callable[..., Any]] = {
    "gather": _gather,
    "scatter": partial(scatter, None),
    **{f"scatter-{name}": partial(scatter, FORMULAS[name]) for name in ("add", "sub", "mul")},
    "scatter-max": partial(scatter, entries.maximum),
    "scatter-min": partial(scatter, entries.minimum),
    "dynamic_slice": lambda x, *starts, shape, **_: lookup(x, _window(x.shape, starts, shape)),
    "dynamic_update_slice": lambda x, update, *starts, **_: store(
        x, _window(x.shape, starts, update.shape), update, None
    ),
}
