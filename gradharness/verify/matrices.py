"""Functions of a matrix of jets, by the textbook's way through its eigenvalues."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import combinations, permutations
from typing import Any

import numpy as np
from flint import arb, arb_mat

from gradharness.verify.jets import ONE, SMOOTH, TWO, Jet, constant, sqrt

_NAUGHT = constant(0)


def diagonal(v: Any) -> Any:
    if v.ndim == 2:
        return v.diagonal()
    return np.where(np.eye(len(v), dtype=bool), v, np.array(_NAUGHT))


def _determinant(a: Any) -> Jet:
    """Leibniz's sum over the permutations."""
    total = _NAUGHT
    for columns in permutations(range(len(a))):
        term = reduce(operator.mul, a[range(len(a)), columns], ONE)
        inversions = sum(first > second for first, second in combinations(columns, 2))
        total = total - term if inversions % 2 else total + term
    return total


def _adjugate(a: Any) -> Any:
    def cofactor(row: int, column: int) -> Jet:
        minor = _determinant(np.delete(np.delete(a, row, 0), column, 1)) if len(a) > 1 else ONE
        return -minor if (row + column) % 2 else minor

    return np.array([[cofactor(j, i) for j in range(len(a))] for i in range(len(a))])


def _cholesky(a: Any) -> Any:
    """Column by column, each time on the Schur complement."""
    lower = np.full(a.shape, _NAUGHT)
    for k in range(len(a)):
        lower[k:, k] = column = a[:, 0] / np.array(sqrt(a[0, 0]))
        a = (a - np.multiply.outer(column, column))[1:, 1:]
    return lower


def _less(a: Any, number: Jet) -> Any:
    return a - diagonal(np.full(len(a), number))


def _eigenvalues(a: Any) -> Any:
    """Viète's cosines, ascending."""
    mean = a.trace() / constant(len(a))
    centred = _less(a, mean)
    if len(a) < 3:
        radius = sqrt(-_determinant(centred))
        return np.array([mean - radius, mean + radius] if len(a) == 2 else [mean])
    radius = sqrt((centred * centred).sum() / constant(6))
    angle = SMOOTH["acos"](_determinant(centred) / (TWO * radius * radius * radius)) / constant(3)
    turns = (Jet(arb.pi() * k / 3) for k in (2, 4, 0))
    return np.array([mean + TWO * radius * SMOOTH["cos"](angle + turn) for turn in turns])


def _singular_values(a: Any) -> Any:
    return np.array([sqrt(x) for x in _eigenvalues(a.T @ a)[::-1]])


def _by_sylvester(function: Callable[[Jet], Jet], a: Any) -> Any:
    values, terms = _eigenvalues(a), []
    for own in values:
        factors = [_less(a, x) / np.array(own - x) for x in values if x is not own]
        terms.append(reduce(operator.matmul, factors, diagonal(np.full(len(a), function(own)))))
    return reduce(operator.add, terms)


def _exponential(a: Any) -> Any:
    """The coefficients of a series are the blocks of the exponential of their Toeplitz matrix."""
    parts = [
        np.vectorize(operator.attrgetter(name), [object])(a)
        for name in ("value", "first", "second")
    ]
    zero, size = np.full(a.shape, arb(0)), len(a)
    blocks = np.block([[parts[j - i] if j >= i else zero for j in range(3)] for i in range(3)])
    whole, moves = arb_mat(blocks.tolist()).exp(), any(x.moves for x in a.flat)
    jets = [
        Jet(whole[i, j], whole[i, j + size], whole[i, j + 2 * size], moves)
        for i, j in np.ndindex(a.shape)
    ]
    return np.array(jets).reshape(a.shape)


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "det": _determinant,
    "adjugate": _adjugate,
    "cholesky": _cholesky,
    "eigvalsh": _eigenvalues,
    "svdvals": _singular_values,
    "nuclear_norm": lambda a: _singular_values(a).sum(),
    "sqrtm": lambda a: _by_sylvester(sqrt, a),
    "expm": _exponential,
    "polar": lambda a: a @ _by_sylvester(lambda x: ONE / sqrt(x), a.T @ a),
}
