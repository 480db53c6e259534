"""Arrays of nodes: reductions, products, sorting, and indices that depend on the inputs."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node, as_number
from gradharness.exact.expr.library import Array
from gradharness.floats import Format
from gradharness.lowering import elementwise, entries
from gradharness.lowering.elementwise import each
from gradharness.lowering.entries import compare, where
from gradharness.lowering.limits import refuse_many_operations

Axes = int | Sequence[int] | None
Reducer = Callable[[list[Node]], Node]


def constants(values: Any, fmt: Format | None = None) -> Array:
    array = np.asarray(values)
    refuse_many_operations(array.size)
    exact = array if array.dtype.kind in "biu" else array.astype(np.float64)
    return each(lambda x: entries.literal(x, fmt), exact)


def sum_of(terms: Iterable[Node]) -> Node:
    return g.fold(g.add, [*map(as_number, terms)] or [g.ZERO])


def product_of(factors: Sequence[Node]) -> Node:
    return g.fold(Node.__mul__, [*map(as_number, factors)] or [g.ONE])


def log_sum_exp(terms: Sequence[Node]) -> Node:
    return elementwise.log(sum_of([*map(elementwise.exp, terms)]))


def norm_of(terms: Sequence[Node], order: float = 2) -> Node:
    if order == 2:
        return elementwise.sqrt(sum_of([x**2 for x in terms]))
    if order == 0:
        return sum_of([*map(entries.truth, terms)])
    sizes = [*map(elementwise.absolute, terms)]
    if math.isinf(order):
        return entries.extreme(order > 0)(*sizes)
    return sum_of([size**order for size in sizes]) ** (1 / g.constant(order))


def index_of_extreme(largest: bool) -> Reducer:
    """The first one, at a tie."""

    def index(terms: list[Node]) -> Node:
        found = g.constant(len(terms) - 1)
        for i in reversed(range(len(terms) - 1)):
            wins = [compare(">=" if largest else "<=", terms[i], x) for x in terms[i + 1 :]]
            found = where(entries.all_of(wins), i, found)
        return found

    return index


REDUCERS: dict[str, Reducer] = {
    "sum": sum_of,
    "prod": product_of,
    "mean": lambda terms: sum_of(terms) / len(terms) if terms else entries.NAN,
    "max": lambda terms: entries.maximum(*terms),
    "min": lambda terms: entries.minimum(*terms),
    "argmax": index_of_extreme(True),
    "argmin": index_of_extreme(False),
    "all": lambda terms: entries.all_of([*map(entries.truth, terms)]),
    "any": lambda terms: entries.any_of([*map(entries.truth, terms)]),
    "logsumexp": log_sum_exp,
}


def reduce(reducer: str | Reducer, a: Array, axes: Axes = None, keep: bool = False) -> Array:
    combine = REDUCERS[reducer] if isinstance(reducer, str) else reducer
    every = axes is None or not a.ndim
    chosen = [*range(a.ndim)] if every else [int(k) % a.ndim for k in np.ravel(np.array(axes))]
    others = [k for k in range(a.ndim) if k not in chosen]
    count = math.prod(a.shape[k] for k in others)
    rows = a.transpose(others + chosen).reshape(count, math.prod(a.shape[k] for k in chosen))
    shape = [1 if k in chosen else size for k, size in enumerate(a.shape) if keep or k in others]
    return np.array([combine(list(row)) for row in rows], object).reshape(shape)


def along(change: Callable[[list[Node]], Sequence[Node]], a: Array, axis: int) -> Array:
    """Each line along an axis, turned into another of its length."""
    lines = np.moveaxis(np.atleast_1d(a), axis, -1)
    changed = [change(list(line)) for line in lines.reshape(-1, lines.shape[-1] or 1)]
    return np.moveaxis(np.array(changed, object).reshape(lines.shape), -1, axis).reshape(a.shape)


def accumulate(reducer: str, a: Array, axis: int) -> Array:
    return along(lambda line: [REDUCERS[reducer](line[: k + 1]) for k in range(len(line))], a, axis)


def softmax(a: Array, axis: int) -> Array:
    powers = each("exp", a)
    return np.asarray(powers / reduce("sum", powers, axis, keep=True))


def matmul(a: Array, b: Array) -> Array:
    """Of matrices, or of batches of them."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    refuse_many_operations(math.prod((*batch, *a.shape[-2:], b.shape[-1])))
    return reduce("sum", a[..., :, :, None] * b[..., None, :, :], -2)


def sort(keys: Array, carried: Sequence[Array], axis: int, descending: bool = False) -> list[Array]:
    """The keys and what moves with them. Only neighbours change places, so it is stable."""
    arrays = [np.moveaxis(np.atleast_1d(a), axis, 0).copy() for a in (keys, *carried)]
    length = len(arrays[0])
    refuse_many_operations(keys.size * length * len(arrays))
    for turn in range(length):
        low, high = slice(turn % 2, length - 1, 2), slice(turn % 2 + 1, length, 2)
        swaps = each("lt" if descending else "gt", arrays[0][low], arrays[0][high])
        for a in arrays:
            a[low], a[high] = (
                each(where, swaps, a[high], a[low]),
                each(where, swaps, a[low], a[high]),
            )
    return [np.moveaxis(a, 0, axis).reshape(keys.shape) for a in arrays]


def positions(shape: Sequence[int]) -> list[Array]:
    """For each axis, every entry's index along it."""
    return [constants(index) for index in np.indices(shape)]


def _places(shape: Sequence[int], index: Sequence[Node]) -> list[tuple[tuple[int, ...], Node]]:
    """Each place within the shape that an index may name, with its condition."""
    options = []
    for size, entry in zip(shape, index, strict=True):
        if entry.op == "constant":
            options.append([(int(entry.payload), g.TRUE)] if 0 <= entry.payload < size else [])
        else:
            tests = [(k, compare("==", entry, k)) for k in range(size)]
            options.append([(k, test) for k, test in tests if test is not g.FALSE])
    return [
        (tuple(k for k, _ in place), entries.all_of([test for _, test in place]))
        for place in itertools.product(*options)
    ]


def lookup(a: Array, indices: Sequence[Array], outside: Node | None = None) -> Array:
    """`a[indices]`, with an array for every axis. By default no index lies outside."""

    def entry(*index: Node) -> Node:
        found = outside
        for place, test in reversed(_places(a.shape, index)):
            found = a[place] if found is None else where(test, a[place], found)
        return found or entries.NAN

    return each(entry, *indices) if len(indices) else a


def store(
    a: Array, indices: Sequence[Array], values: Array, combine: Callable[[Node, Node], Node] | None
) -> Array:
    """A copy with `a[indices] = values`, or combined with them. Indices outside are dropped."""
    a = a.copy()
    for value, *index in zip(*(x.flat for x in np.broadcast_arrays(values, *indices)), strict=True):
        for place, test in _places(a.shape, index):
            a[place] = where(test, combine(a[place], value) if combine else value, a[place])
    return a
