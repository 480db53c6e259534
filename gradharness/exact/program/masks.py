"""Logits: the entries that go straight into a sum of exponentials. There -inf is a mask."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.space import HUGE, TINY
from gradharness.floats import Floats


@lru_cache(maxsize=256)
def logit_groups(program: Program) -> list[list[int]]:
    """The columns of each such sum, and the last axis of an argument whose example holds a mask."""
    sums = _masked_in_example(program) + [frozenset[int]().union(*x) for x in _sums(program)]
    return [sorted(columns) for columns in _outermost(sums)]


@lru_cache(maxsize=256)
def _sums(program: Program) -> list[frozenset[frozenset[int]]]:
    """For each sum of exponentials, the columns that go into each of its terms."""
    sums = []
    for node in g.walk(program.formulas.nodes(0)):
        terms = [term for term in _terms(node) if term.variables] if node.op == "add" else []
        if all(term.op == "exp" for term in terms):
            entries = frozenset(frozenset(_columns(term.args[0])) for term in terms) - {frozenset()}
            if len(entries) > 1:
                sums.append(entries)
    return _outermost(sums)


def _outermost(sets: list[frozenset[Any]]) -> list[frozenset[Any]]:
    return [own for own in dict.fromkeys(sets) if not any(own < other for other in sets)]


def _masked_in_example(program: Program) -> list[frozenset[int]]:
    if program.example is None:
        return []
    rows = []
    for columns in program.args.split(np.arange(program.n)).values():
        if (program.example[columns] == -np.inf).any():
            rows += columns.reshape(-1, columns.shape[-1] if columns.ndim else 1).tolist()
    return [frozenset(row) for row in rows]


def is_masked(program: Program, points: Floats) -> NDArray[np.bool_]:
    """The points that hold a mask, and no other infinity."""
    logits = np.zeros(program.n, bool)
    for columns in logit_groups(program):
        logits[columns] = True
    masks = (points == -np.inf) & logits
    return np.asarray(masks.any(axis=-1) & (masks | np.isfinite(points)).all(axis=-1))


def is_all_masked(program: Program, points: Floats) -> NDArray[np.bool_]:
    """The points at which a mask takes every term of a sum, or a whole row like the example's."""
    masks, found = points == -np.inf, np.zeros(len(points), bool)
    for terms in _sums(program):
        found |= np.all([masks[:, list(columns)].any(axis=1) for columns in terms], axis=0)
    for row in _masked_in_example(program):
        found |= masks[:, list(row)].all(axis=1)
    return found


def beyond_ordinary(program: Program, points: Floats) -> Floats:
    """By how many decades each point lies beyond the ordinary sizes: 0, a mask, and 1e-6 to 1e6."""
    masks = np.isinf(points) & is_masked(program, points)[:, None]
    sizes = np.where((points == 0) | masks, 1, np.abs(points))
    decades = np.maximum(np.ceil(np.abs(np.log10(sizes)) - np.log10(HUGE)), 1)
    return np.where((sizes >= TINY) & (sizes <= HUGE), 0, decades).max(axis=1)


def _terms(node: Node) -> Iterator[Node]:
    """The terms of a sum, less their positive constant factors."""
    pending, seen = [node], set()
    while pending:
        if (term := pending.pop()) in seen:
            continue
        seen.add(term)
        if term.op == "add":
            pending += term.args
        elif term.op == "mul" and _is_positive(term.args[0]):
            pending.append(term.args[1])
        elif term.op == "div" and _is_positive(term.args[1]):
            pending.append(term.args[0])
        else:
            yield term


def _is_positive(node: Node) -> bool:
    if node.op == "sqrt":
        return _is_positive(node.args[0])
    return node.op == "constant" and node.payload > 0


def _columns(exponent: Node) -> list[int]:
    return [term.payload for term in _terms(exponent) if term.op == "variable"]
