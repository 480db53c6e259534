"""The fixed grid: driven by the program, the same for every backend and seed."""

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, try_condition
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.program.locate import edges_at
from gradharness.exact.program.masks import is_masked
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.axis import complexity
from gradharness.floats import Floats, Format
from gradharness.inputs import arrays, coincidences, from_example, scalars
from gradharness.store import Slot, row_keys


def grid(program: Program, fmt: Format, where: Node | None = None) -> Floats:
    """Points of shape (p, n) that meet the precondition, the simplest first."""
    return slot_for(program, fmt, where).get(lambda: _build(program, fmt, where))


def slot_for(program: Program, fmt: Format, where: Node | None, *settings: object) -> Slot:
    key = (program.digest, fmt.name, where and g.fingerprint([where]), settings)
    return Slot("samples", ("inputs/*.py",), key)


def _build(program: Program, fmt: Format, where: Node | None) -> Floats:
    if program.example is not None:
        build = from_example.around_example
    elif program.args.entrywise:
        build = scalars.one_argument if program.n == 1 else scalars.several_arguments
    else:
        build = arrays.with_arrays
    with np.errstate(all="ignore"):
        parts = [build(program, fmt, where), *coincidences.masked_points(program)]
        parts += coincidences.at_ends_by_rounding(program, fmt)
        points = distinct(fmt.round(np.concatenate(parts)))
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
    """No NaN, an infinity only as a mask or a stated limit, and within the user's range."""
    keep = np.asarray(~np.isnan(points).any(axis=1))
    for index in np.flatnonzero(keep & np.isinf(points).any(axis=1)):
        point = points[index].tolist()
        try:
            is_mask = is_masked(program, points[index]) and try_condition(program.domain, point)
            keep[index] = bool(is_mask or edges_at(program, exact_point(point)))
        except NoValue:
            keep[index] = False
    if where is not None:
        keep[keep] = [bool(try_condition(where, point)) for point in points[keep].tolist()]
    return keep
