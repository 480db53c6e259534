"""The order of `topk(sorted=False)`, which is whatever torch's selection on the CPU leaves."""

from functools import cache
from typing import Any

import numpy as np
import torch

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.lowering.entries import compare, where
from gradharness.lowering.limits import too_large

_LONGEST = 6  # 4,683 orderings, counting ties

# The indices that torch returns, or else a test of two entries and a tree for each answer.
Tree = Any


def top_unsorted(array: Array, k: int, dim: int, largest: bool) -> list[Array]:
    lines = np.moveaxis(array, dim, -1)
    if (length := lines.shape[-1]) > _LONGEST:
        raise too_large("the length of a line whose unsorted topk is used in order", _LONGEST)
    tree, indices = _tree(length, k, largest), [*map(g.constant, range(length))]
    parts = [
        [_chosen(tree, line, indices if of_indices else line) for line in lines.reshape(-1, length)]
        for of_indices in (False, True)
    ]
    return [np.moveaxis(np.array(x, object).reshape(*lines.shape[:-1], k), -1, dim) for x in parts]


def _chosen(tree: Tree, line: Array, table: Any) -> list[Node]:
    if isinstance(tree, list):
        return [table[index] for index in tree]
    (symbol, i, j), *sides = tree
    test = compare(symbol, line[i], line[j])
    then, otherwise = (_chosen(side, line, table) for side in sides)
    return [where(test, a, b) for a, b in zip(then, otherwise, strict=True)]


@cache
def _tree(length: int, k: int, largest: bool) -> Tree:
    """Each entry in turn finds its place among the tied groups so far, which ascend."""

    def grow(groups: list[list[int]], entry: int, place: int) -> Tree:
        if entry == length:
            ranks = {index: rank for rank, group in enumerate(groups) for index in group}
            line = torch.tensor([float(ranks[index]) for index in range(length)])
            return line.topk(k, largest=largest, sorted=False).indices.tolist()
        before, rest = groups[:place], groups[place:]
        alone = grow([*before, [entry], *rest], entry + 1, 0)
        if not rest:
            return alone
        tied = grow([*before, [*rest[0], entry], *rest[1:]], entry + 1, 0)
        above = grow(groups, entry, place + 1)
        others = tied if tied == above else ((">", entry, rest[0][0]), above, tied)
        if alone == tied:
            return others
        return (("<", entry, rest[0][0]), alone, others)

    return grow([], 0, 0)
