"""Where in an array the errors lie, coarsely enough to store and to draw."""

from itertools import pairwise
from math import prod

import numpy as np

from gradharness.realsize.differences import Slip
from gradharness.realsize.numbers import Array
from gradharness.results.model import ErrorMap

_BLOCKS = (32, 64)
_BLOCKS_BY_DIFFERENCES = (8, 4)  # each costs calls


def _as_rows(array: Array) -> Array:
    return array.reshape(prod(array.shape[:-1]), -1)


def _cuts(size: int, most: int) -> Array:
    return np.linspace(0, size, min(size, most) + 1).astype(int)


def map_of(errors: Array) -> ErrorMap | None:
    """Of the entries that are not 0. One number has no map."""
    if errors.size < 2:
        return None
    wrong = _as_rows(errors != 0)
    rows, columns = map(_cuts, wrong.shape, _BLOCKS)
    counts = np.add.reduceat(np.add.reduceat(wrong, rows[:-1], 0, int), columns[:-1], 1)
    digits = np.ceil(9 * counts / np.outer(np.diff(rows), np.diff(columns))).astype(int)
    return ErrorMap(list(errors.shape), ["".join(map(str, row)) for row in digits])


def map_by_differences(slip: Slip) -> ErrorMap | None:
    """Differences judge a block as a whole, so each is right or wrong throughout."""
    ((name, direction),) = slip.direction.items()
    if direction.size < 2:
        return None
    whole = _as_rows(direction)

    def misses(*block: slice) -> bool:
        part = np.zeros_like(whole)
        part[block] = whole[block]
        return slip.differences.slope({name: part.reshape(direction.shape)}).miss > 1

    limits = _BLOCKS_BY_DIFFERENCES if len(whole) > 1 else (1, 16)
    rows, columns = ([slice(*x) for x in pairwise(own)] for own in map(_cuts, whole.shape, limits))
    digits = [
        "".join("9" if misses(row, x) else "0" for x in columns)
        if misses(row)
        else "0" * len(columns)
        for row in rows
    ]
    return ErrorMap(list(direction.shape), digits) if "9" in "".join(digits) else None
