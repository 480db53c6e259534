"""The fixed grid: driven by the spec, the same for every backend and seed."""

import numpy as np
from numpy.typing import NDArray

from gradharness.arithmetic.bounded import NoValue
from gradharness.arithmetic.exact import exact_point, holds
from gradharness.floats import Floats, Format
from gradharness.samples import scalars, vectors
from gradharness.spec.fields import within
from gradharness.spec.locate import edges_at
from gradharness.spec.problem import Problem
from gradharness.store import Slot, row_keys

CODE = ("samples/*.py",)


def grid(problem: Problem, fmt: Format, where: str | None = None) -> Floats:
    """Points of shape (p, n), the simplest first."""
    slot = Slot("samples", CODE, (problem.digest, fmt.name, where))
    return slot.get(lambda: _build(problem, fmt, where))


def _build(problem: Problem, fmt: Format, where: str | None) -> Floats:
    with within("--where"):
        condition = None if where is None else problem.scope.condition(where)
    if problem.has_vectors:
        build = vectors.with_vectors
    else:
        build = scalars.one_argument if problem.n == 1 else scalars.several_arguments
    with np.errstate(all="ignore"):
        points = distinct(fmt.round(build(problem, fmt, condition)))
    points = points[wanted(problem, points, where)]
    return points[np.argsort(complexity(fmt, points), kind="stable")]


def distinct(points: Floats) -> Floats:
    first: dict[bytes, int] = {}
    for index, key in enumerate(row_keys(points)):
        first.setdefault(key, index)
    return points[list(first.values())]


def wanted(problem: Problem, points: Floats, where: str | None) -> NDArray[np.bool_]:
    """No NaN, an infinity only where the spec states a limit, and within the user's range."""
    keep = np.asarray(~np.isnan(points).any(axis=1))
    condition = None if where is None else problem.scope.condition(where)
    infinite = np.asarray(np.isinf(points).any(axis=1))
    for index in np.flatnonzero(keep & (infinite | (condition is not None))):
        point = exact_point(points[index].tolist())
        try:
            keep[index] = (not infinite[index] or bool(edges_at(problem, point))) and (
                condition is None or holds(condition, point)
            )
        except NoValue:
            keep[index] = False
    return keep


def complexity(fmt: Format, points: Floats) -> Floats:
    """Lower for what is easier to read: few digits, a size near 1, no minus sign."""
    plain = np.where(np.isfinite(points) & (points != 0), np.abs(points), 1.0)
    digits = np.full(points.shape, 9.0)
    for count in (4, 3, 2, 1):
        digits[fmt.round(shortened(plain, count)) == plain] = count
    cost = digits + np.abs(np.frexp(plain)[1] - 1) / 2048 + np.signbit(points) / 4096
    return (cost - (points == 0) / 2 + np.isinf(points) * 9).sum(axis=1)


def shortened(values: Floats, digits: int) -> Floats:
    """Rounded to so many decimal digits."""
    return np.array([float(f"{x:.{digits}g}") for x in values.ravel().tolist()]).reshape(
        values.shape
    )
