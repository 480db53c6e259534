"""The grid for programs of one or several numbers."""

import itertools

import numpy as np

from gradharness.exact.expr.graph import Node
from gradharness.exact.program.model import Program
from gradharness.exact.spaces import axis
from gradharness.exact.spaces.number import ANCHORS
from gradharness.floats import Floats, Format
from gradharness.inputs.landmarks import Landmarks, find_landmarks

_MAX_PRODUCT = 2500


def one_argument(program: Program, fmt: Format, where: Node | None) -> Floats:
    marks = find_landmarks(program, fmt, where=where)
    sizes = [
        axis.neighbours(fmt, axis.extremes(fmt)),
        axis.neighbours(fmt, [0.5, 2, 3], [1, 2]),
        axis.approach(fmt, [1.0]),
        axis.binades(fmt),
        np.ldexp(1.0, axis.exponents(fmt, 4)),
        axis.decades(fmt),
        axis.both_sides(fmt, axis.thresholds(fmt)),
        axis.ordinary(),
        [np.inf],
    ]
    own = [_around(fmt, marks), axis.approach(fmt, marks.edges), axis.approach(fmt, marks.roots)]
    if where is not None:
        own.append(_between(fmt, marks.edges))
    return np.concatenate([axis.signed(np.concatenate(sizes)), *own])[:, None]


def _around(fmt: Format, marks: Landmarks) -> Floats:
    exact = axis.neighbours(fmt, np.concatenate([marks.edges, marks.roots]))
    # Thresholds are located roughly, so step well clear of them.
    clear = axis.neighbours(fmt, marks.thresholds, [2 ** max(fmt.precision - 11, 1)])
    return np.concatenate([exact, clear])


def _between(fmt: Format, marks: Floats) -> Floats:
    """A range that the user names may be narrower than any step of the grid."""
    ranks = np.unique(fmt.rank(marks)).tolist()
    spread = [
        low + int((high - low) * share)
        for low, high in itertools.pairwise(ranks)
        for share in axis.scatter(64).tolist()
    ]
    return fmt.unrank(np.array(spread, np.int64))


def several_arguments(program: Program, fmt: Format, where: Node | None) -> Floats:
    n = program.n
    few = axis.signed([*axis.few_sizes(fmt), np.inf])
    parts = [_product([few] * n), _ties(fmt, n), _alike(fmt, n)]
    sweep = axis.signed(np.concatenate([axis.binades(fmt, 6), axis.ordinary()[::6]]))
    edges: list[list[float]] = [[] for _ in range(n)]
    for column, anchor in itertools.product(range(n), ANCHORS):
        marks = find_landmarks(program, fmt, [anchor] * n, column, where)
        edges[column] += marks.edges.tolist()
        values = np.concatenate([sweep, _around(fmt, marks), axis.approach(fmt, marks.edges[:4])])
        line = np.full((len(values), n), anchor)
        line[:, column] = values
        parts.append(line)
    # Edges of different arguments meet at corners.
    parts.append(_product([axis.neighbours(fmt, np.unique([0, *own])[:6], [1]) for own in edges]))
    if where is not None:
        spans = [np.concatenate([own, _between(fmt, np.array(own))[::2], few]) for own in edges]
        parts.append(_product(spans))
    return np.concatenate(parts)


def _product(axes: list[Floats]) -> Floats:
    """Every combination, or a fixed choice of them if they are too many."""
    if np.prod([float(len(values)) for values in axes]) <= _MAX_PRODUCT:
        return np.array(list(itertools.product(*axes)))
    # The legacy generator's stream is frozen, so the grid is the same under every numpy.
    draw = np.random.RandomState(0)
    return np.stack([values[draw.randint(len(values), size=_MAX_PRODUCT)] for values in axes], 1)


def _ties(fmt: Format, n: int) -> Floats:
    """Equal and opposite arguments, exactly and nearly, and whole multiples."""
    sizes = fmt.round(axis.signed(np.concatenate([axis.binades(fmt, 8), axis.decades(fmt)[::2]])))
    some = axis.signed(axis.few_sizes(fmt))
    pairs = [(sizes, sizes), (sizes[::3], -sizes[::3])]
    pairs += [(some, fmt.step(some, count)) for count in (-3, -1, 1, 2)]
    pairs += [(fmt.step(some / 4, count) * 3, some / 4) for count in (-1, 0, 1)]
    tied = np.concatenate([np.stack([a] + [b] * (n - 1), axis=1) for a, b in pairs])
    return np.concatenate([np.roll(tied, shift, axis=1) for shift in range(n if n > 2 else 1)])


def _alike(fmt: Format, n: int) -> Floats:
    """Arguments of one size, in general position, at every size."""
    sizes = np.concatenate([axis.binades(fmt, 2), axis.ordinary()[::2]])
    draw = np.random.RandomState(1)
    return sizes[:, None] * draw.uniform(-1, 1, (len(sizes), n))
