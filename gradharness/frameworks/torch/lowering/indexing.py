"""Reading and writing at indices, which may depend on the inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array
from gradharness.frameworks.torch.lowering.call import LoweredCall
from gradharness.lowering import arrays, entries
from gradharness.lowering.arrays import constants, lookup, positions, store
from gradharness.lowering.elementwise import FORMULAS, each
from gradharness.lowering.limits import unknown_op

_COMBINING = {
    **dict.fromkeys(("sum", "add", "mean"), FORMULAS["add"]),
    **dict.fromkeys(("prod", "multiply"), FORMULAS["mul"]),
    **{"amax": entries.maximum, "amin": entries.minimum},
}
_NEUTRAL = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "amax": -np.inf, "amin": np.inf}


def _decided(mask: Array) -> np.ndarray:
    return np.asarray(mask == g.TRUE)


def _from_the_start(index: Array, size: int) -> Array:
    return each(lambda k: entries.where(entries.compare("<", k, 0), k + size, k), index)


def _coordinates(shape: Sequence[int], indices: Sequence[Array | None]) -> list[Array]:
    """For each axis, where each entry of `x[indices]` comes from."""
    by_axis: list[Array | None] = []
    for index in indices:
        is_mask = index is not None and index.size and index.flat[0].is_condition
        by_axis += map(constants, np.nonzero(_decided(index))) if is_mask else [index]  # type: ignore[arg-type]
    by_axis += [None] * (len(shape) - len(by_axis))
    tables = [
        constants(np.arange(size)) if index is None else _from_the_start(index, size)
        for index, size in zip(by_axis, shape, strict=True)
    ]
    # numpy lays out the result as torch does, so let it index the tables' own positions.
    key = tuple(slice(None) if x is None else np.arange(x.size).reshape(x.shape) for x in by_axis)
    places = np.indices([table.size for table in tables], sparse=True)
    return [
        np.asarray(table.ravel()[place[key]], object)
        for table, place in zip(tables, np.broadcast_arrays(*places), strict=True)
    ]


def _index_put(
    call: LoweredCall, self: Array, indices: list[Any], values: Array, accumulate: bool = False
) -> Array:
    if call.fills_by_mask:
        mask = indices[0].reshape(indices[0].shape + (1,) * (self.ndim - indices[0].ndim))
        return each("where", mask, self + values.item() if accumulate else values.item(), self)
    coordinates = _coordinates(self.shape, indices)
    return store(self, coordinates, values, _COMBINING["add"] if accumulate else None)


def along_axis(index: Array, dim: int) -> list[Array]:
    """The coordinates that `gather` and `scatter` mean."""
    coordinates = positions(np.atleast_1d(index).shape)
    coordinates[dim] = np.atleast_1d(index)
    return coordinates


def _scatter(
    call: LoweredCall,
    self: Array,
    dim: int,
    index: Array,
    reduce: str = "",
    include_self: bool = True,
) -> Array:
    source = next(call.named[name] for name in ("src", "source", "value") if name in call.named)
    values, base = np.atleast_1d(call.array(source)), np.atleast_1d(self)
    if call.name == "index_reduce":
        spread = np.reshape(
            index, [-1 if k == dim % values.ndim else 1 for k in range(values.ndim)]
        )
        index = np.broadcast_to(spread, values.shape)
    places = along_axis(index, dim)
    values = values[tuple(map(slice, index.shape))] if values.size > 1 else values.ravel()
    reduce = "add" if call.name == "scatter_add" else reduce
    if not include_self:
        base = store(base, places, constants(_NEUTRAL[reduce]), None)
    result = store(base, places, values, _COMBINING.get(reduce))
    if reduce != "mean":
        return result
    start = constants(np.full(base.shape, int(include_self)))
    return result / each("maximum", store(start, places, constants(1), _COMBINING["add"]), 1)


def _index_select(self: Array, dim: int, index: Array) -> Array:
    self = np.atleast_1d(self)
    return lookup(self, _coordinates(self.shape, [None] * (dim % self.ndim) + [index.ravel()]))


def _embedding(weight: Array, indices: Array, padding_idx: int, scale_grad_by_freq: bool) -> Array:
    """Both options change the gradient alone, on purpose."""
    weight = weight.copy()
    for row in range(len(weight)):
        if row == padding_idx:
            weight[row] = each(g.detach, weight[row])
        elif scale_grad_by_freq:
            count = entries.maximum(arrays.sum_of(each("eq", indices, row).flat), 1)
            weight[row] = each(g.detach, weight[row], weight[row] / count)
    return _index_select(weight, 0, indices)


def _masked_scatter(self: Array, mask: Array, source: Array) -> Array:
    self, chosen = map(np.array, np.broadcast_arrays(self, _decided(mask)))
    self[chosen] = source.ravel()[: chosen.sum()]
    return self


def _masked_select(self: Array, mask: Array) -> Array:
    self, chosen = np.broadcast_arrays(self, _decided(mask))
    return np.asarray(self[chosen])


def _put(self: Array, index: Array, source: Array, accumulate: bool) -> Array:
    places = [_from_the_start(index.ravel(), self.size)]
    return store(self.ravel(), places, source.ravel(), _COMBINING["add"] if accumulate else None)


def _search_sorted(sorted_sequence: Array, self: Any, right: bool, side: str, sorter: Any) -> Array:
    if sorter is not None or not isinstance(self, np.ndarray):
        raise unknown_op("searchsorted", "it has a sorter, or a number to search for")
    bounds = sorted_sequence if sorted_sequence.ndim == 1 else sorted_sequence[..., None, :]
    passed = each("le" if right or side == "right" else "lt", bounds, self[..., None])
    return arrays.reduce("sum", passed, -1)


RULES: dict[str, Any] = {
    **dict.fromkeys(
        ("index", "_unsafe_index"),
        lambda self, indices: lookup(self, _coordinates(self.shape, indices)),
    ),
    **dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put"), _index_put),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce", "index_reduce"), _scatter),
    "gather": lambda self, dim, index: lookup(np.atleast_1d(self), along_axis(index, dim)),
    "index_select": _index_select,
    "embedding": _embedding,
    "masked_scatter": _masked_scatter,
    "masked_select": _masked_select,
    "put": _put,
    "searchsorted": _search_sorted,
    "bucketize": lambda self, boundaries, right: _search_sorted(boundaries, self, right, "", None),
}
