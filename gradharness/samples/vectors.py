"""The grid for ops of vectors."""

import numpy as np

from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format
from gradharness.samples import axis
from gradharness.spec.problem import Problem


def with_vectors(problem: Problem, fmt: Format, where: Node | None) -> Floats:
    draw = np.random.RandomState(0)
    blocks = [_vectors(fmt, c.stop - c.start) for c in problem.columns.values()]
    if len(blocks) == 1:
        return blocks[0]
    count = max(map(len, blocks))
    aligned = np.hstack([np.resize(block, (count, block.shape[1])) for block in blocks])
    shuffled = np.hstack([block[draw.randint(len(block), size=count)] for block in blocks])
    return np.concatenate([aligned, shuffled])


def _vectors(fmt: Format, length: int) -> Floats:
    draw = np.random.RandomState(length)
    first = np.eye(length)[0]
    sizes = np.concatenate([axis.few_sizes(fmt), axis.decades(fmt)[::5]])[:, None]
    general = np.concatenate([axis.binades(fmt, 6), axis.ordinary()[::8]])[:, None]
    return np.concatenate(
        [
            [np.zeros(length), -np.zeros(length), np.resize([3.0, 4.0, 0.0], length)],
            sizes * first,
            -sizes * np.ones(length),
            sizes * first + (1 - first),
            general * draw.uniform(-1, 1, (len(general), length)),
        ]
    )
