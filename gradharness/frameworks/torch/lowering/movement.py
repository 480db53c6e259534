"""Ops that only move entries, or weigh them by constants. torch's own op shows where each goes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.lowering.arrays import sum_of
from gradharness.lowering.limits import refuse_many_operations

_IN_EACH_DIMENSION = (
    "reflection_pad",
    "replication_pad",
    "upsample_nearest",
    "_upsample_nearest_exact",
)
_VIEWS = (
    *("alias", "diagonal", "expand", "narrow", "permute", "select", "slice", "split", "squeeze"),
    *("split_with_sizes", "t", "transpose", "unbind", "unfold", "unsqueeze", "view"),
)
_MOVING = (
    *(
        "cat",
        "stack",
        "flip",
        "roll",
        "rot90",
        "repeat",
        "tril",
        "triu",
        "diag_embed",
        "block_diag",
    ),
    *("constant_pad_nd", "im2col", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    *("select_scatter", "slice_scatter", "diagonal_scatter"),
    *(f"{name}{count}d" for name in _IN_EACH_DIMENSION for count in (1, 2, 3)),
    *(f"{name}_copy" for name in _VIEWS),
)
_LINEAR = (
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "col2im"),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)


def numbered(shape: Any, start: int = 1) -> Tensor:
    return torch.arange(start, start + int(np.prod(shape)), dtype=torch.float64).reshape(shape)


def _move(call: LoweredCall) -> list[Array]:
    table = [call.array(call.named.get("value") or 0.0).item()]  # what fills the gaps

    def number(tensor: Tensor) -> Tensor:
        start = len(table)
        table.extend(call.read(tensor).flat)
        return numbered(tuple(tensor.shape), start)

    changed = tree_map_only(Tensor, number, call.named) | {"value": 0}
    entries = np.array(table, object)
    return [entries[moved.long().numpy()] for moved in tree_leaves(call.run(**changed))]


def responses(call: LoweredCall) -> np.ndarray:
    """The op's first output for each input that is 1 at one entry, along a new last axis."""
    shape = call.tensors[0].shape
    refuse_many_operations(shape.numel() ** 2 // 8)
    units = torch.eye(shape.numel(), dtype=torch.float64).reshape(-1, *shape)
    return np.stack([tree_leaves(call.run(self=unit))[0].numpy() for unit in units], -1)


def _weigh(call: LoweredCall, self: Array) -> Array:
    weights = responses(call)
    rows = weights.reshape(-1, self.size)
    sums = [sum_of(self.ravel()[row != 0] * row[row != 0].astype(object)) for row in rows]
    return np.array(sums, object).reshape(weights.shape[:-1])


RULES: dict[str, Any] = {
    "clone": lambda self: self,
    **dict.fromkeys(_MOVING, _move),
    **dict.fromkeys(_LINEAR, _weigh),
}
