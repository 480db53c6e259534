"""The fixed grid: driven by the program, the same for every backend and seed."""

import numpy as np
from numpy.typing import NDArray

from gradharness.arithmetic.bounded import NoValue
from gradharness.arithmetic.exact import exact_point, try_condition
from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format
from gradharness.program.locate import edges_at
from gradharness.program.model import Program
from gradharness.samples import arrays, scalars
from gradharness.spaces.axis import complexity
from gradharness.store import Slot, row_keys


def grid(program: Program, fmt: Format, where: Node | None = None) -> Floats:
    """Points of shape (p, n) that meet the precondition, the simplest first."""
    return slot_for(program, fmt, where).get(lambda: _build(program, fmt, where))


def slot_for(program: Program, fmt: Format, where: Node | None, *settings: object) -> Slot:
    key = (program.digest, fmt.name, where and g.fingerprint([where]), settings)
    return Slot("samples", ("samples/*.py", "spaces/*.py"), key)


def _build(program: Program, fmt: Format, where: Node | None) -> Floats:
    if program.args.entrywise:
        build = scalars.one_argument if program.n == 1 else scalars.several_arguments
    else:
        build = arrays.with_arrays
    with np.errstate(all="ignore"):
        points = distinct(fmt.round(build(program, fmt, where)))
    return simplest_first(fmt, points[wanted(program, points, where)])


def simplest_first(fmt: Format, points: Floats) -> Floats:
    return points[np.argsort(complexity(fmt, points), kind="stable")]


def distinct(points: Floats) -> Floats:
    first: dict[bytes, int] = {}
    for index, key in enumerate(row_keys(points)):
        first.setdefault(key, index)
    return points[list(first.values())]


def without(points: Floats, others: Floats) -> Floats:
    known = set(row_keys(others))
    return points[np.array([key not in known for key in row_keys(points)], bool)]


def wanted(program: Program, points: Floats, where: Node | None) -> NDArray[np.bool_]:
    """No NaN, an infinity only where the program states a limit, and within the user's range."""
    keep = np.asarray(~np.isnan(points).any(axis=1))
    for index in np.flatnonzero(keep & np.isinf(points).any(axis=1)):
        try:
            keep[index] = bool(edges_at(program, exact_point(points[index].tolist())))
        except NoValue:
            keep[index] = False
    if where is not None:
        keep[keep] = [bool(try_condition(where, point)) for point in points[keep].tolist()]
    return keep
