"""The one element of a guilty op that fails, with the entries of the inputs that it is made of."""

from dataclasses import dataclass

import numpy as np

from gradharness.blame.model import Position
from gradharness.record.model import Array, Op, Record, is_inexact, nonfinite, shares_of

Index = tuple[int, ...]


@dataclass(frozen=True)
class Element:
    index: Index  # in the op's result; in its input, if it mixes entries and its gradient fails
    boxes: list[tuple[slice, ...]]  # for each input, the least box that holds what it depends on


def index_within(index: Index, shape: Index) -> Index:
    """In an array that is broadcast to the one that the index is for."""
    padded = ((0,) * len(shape) + index)[len(index) :]
    return tuple(k if size > 1 else 0 for k, size in zip(padded, shape, strict=True))


def element_of(record: Record, op: Op, position: Position) -> Element:
    index = _unravel(record, position)
    result = position if position.value in op.outputs else _result_behind(record, op, position)
    inputs = record.arrays(op.inputs)
    if op.formula:
        index = _unravel(record, result)
        places = [index_within(index, x.shape) for x in inputs]
        return Element(index, [tuple(slice(k, k + 1) for k in place) for place in places])
    return Element(index, _boxes(record, op, result))


def _unravel(record: Record, position: Position) -> Index:
    return tuple(map(int, np.unravel_index(position.entry, record.numbers[position.value].shape)))


def _result_behind(record: Record, op: Op, position: Position) -> Position:
    """A result whose gradient spoils this entry of an input."""
    output = op.outputs[0]
    if op.outputs[1:]:
        output = next((value for value in op.outputs if value in record.cotangents), output)
    result = record.numbers[output]
    if result.shape == record.numbers[position.value].shape:
        return Position(output, position.entry)
    if result.size == 1:
        return Position(output, 0)
    if op.formula:
        # With the input broadcast, the shares come entry by entry.
        whole = {x: np.array(np.broadcast_to(record.numbers[x], result.shape)) for x in op.inputs}
        sources = np.arange(record.numbers[position.value].size).reshape(
            record.numbers[position.value].shape
        )
        own = np.broadcast_to(sources, result.shape) == position.entry
        for value, share in shares_of(op, whole, record.cotangents):
            if value is position.value and (bad := own & ~np.isfinite(share)).any():
                return Position(output, int(bad.argmax()))
        return Position(output, int(own.argmax()))
    ordinary = _ordinary(record.arrays(op.inputs))
    moved = [x.copy() if is_inexact(x) else x for x in ordinary]
    moved[list(op.inputs).index(position.value)].flat[position.entry] = np.nan
    try:
        spoiled = nonfinite(op.kernel.run(moved)[list(op.outputs).index(output)])
    except Exception:  # it refuses a NaN, as a factorisation may
        return Position(output, 0)
    at_edge = [k for k in spoiled[:4096] if result.flat[k] == 0 or not np.isfinite(result.flat[k])]
    return Position(output, int([*at_edge, *spoiled[:1], 0][0]))


def _ordinary(arrays: list[Array]) -> list[Array]:
    draw = np.random.RandomState(0)
    return [
        np.asarray(draw.uniform(0.1, 0.9, x.shape)).astype(x.dtype) if is_inexact(x) else x
        for x in arrays
    ]


def _boxes(record: Record, op: Op, result: Position) -> list[tuple[slice, ...]]:
    """By the gradient of that result at ordinary inputs. An input without one is taken whole."""
    inputs, seed = record.arrays(op.inputs), np.zeros_like(record.numbers[result.value])
    seed.flat[result.entry] = 1
    try:
        seeds = [seed if value is result.value else None for value in op.outputs]
        shares = op.kernel.pull(_ordinary(inputs), seeds)
    except Exception:  # it needs more of its inputs, such as a definite matrix
        shares = [None] * len(inputs)
    return [
        tuple(slice(int(k.min()), int(k.max()) + 1) for k in np.nonzero(share))
        if share is not None and share.ndim and share.any()
        else ()
        for share in shares
    ]
