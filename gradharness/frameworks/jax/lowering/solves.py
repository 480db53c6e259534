"""`custom_linear_solve`, whose solver may or may not solve the system that it is given."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import jaxpr_as_fun

from gradharness.exact.expr import graph as g
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.rewrite import rewritten
from gradharness.floats import Floats
from gradharness.lowering import linalg
from gradharness.lowering.cross_check import Exact
from gradharness.lowering.limits import refuse_many_operations
from gradharness.lowering.path import Path, Setting

_PROBES = 3  # beside the example, and as many far from it


def matrix_of(times: Callable[[np.ndarray], Array], side: Array) -> Array:
    refuse_many_operations(side.size**2)
    units = np.eye(side.size).reshape(-1, *side.shape)
    return np.stack([times(units[k, ...]).ravel() for k in range(side.size)], 1)


def solution_of(path: Path, matrix: Array, side: Array) -> Array:
    """The system parts into small blocks, one for each batch entry."""
    linked = (matrix != g.ZERO) | (matrix != g.ZERO).T | np.eye(side.size, dtype=bool)
    for _ in range(side.size.bit_length()):
        linked = linked @ linked
    solution = side.flatten()
    for block in np.unique(linked, axis=0):
        system = matrix[np.ix_(block, block)]
        solution[block] = linalg.solve(path.require, system, solution[block, None])[:, 0]
    return solution.reshape(side.shape)


def is_solved(setting: Setting, solver: Any, operands: Sequence[Array], matrix: Array) -> bool:
    """Whether the real solver leaves only rounding in the residual, wherever it is tried.

    One that stops early does not, nor one that assumes more of the matrix than holds.
    """
    level = setting.fmt.eps**0.5
    for point in _probes(setting):
        run = Exact(point)
        system, numbers = run.numbers(matrix), [*map(run.numbers, operands)]
        side = numbers[-1].ravel()
        if not np.isfinite([*system.flat, *side]).all() or not np.linalg.cond(system) < 1 / level:
            continue
        given = (x.astype(aval.dtype) for x, aval in zip(numbers, solver.in_avals, strict=True))
        solution = np.asarray(jaxpr_as_fun(solver)(*given)[0], float).ravel()
        size = np.abs(system).max() * np.abs(solution).max() + np.abs(side).max()
        if not np.abs(system @ solution - side).max() <= max(level, 2**-14) * size:
            return False
    return True


def _probes(setting: Setting) -> Iterator[Floats]:
    draw, example = np.random.RandomState(0), setting.example
    yield example
    for _ in range(_PROBES):
        yield setting.project(example * draw.uniform(0.8, 1.2, example.shape))
        yield setting.project(draw.normal(size=example.shape))


def attached(arrays: Sequence[Array], of_matrix: Sequence[Array]) -> list[Array]:
    """JAX factorises a detached matrix, since its own rule stands in for that derivative."""
    links = {g.detach(entry): entry for array in of_matrix for entry in array.flat}
    return [np.array(rewritten([*x.flat], links), object).reshape(x.shape) for x in arrays]
