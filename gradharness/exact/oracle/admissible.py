"""Whether a gradient lies in an edge's admissible set, and whether it keeps the invariants."""

from dataclasses import dataclass

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import Point, exact_point, holds, resolve, to_float
from gradharness.exact.expr.graph import Node
from gradharness.exact.oracle.convex import least_norm
from gradharness.exact.oracle.subgradients import Subgradients
from gradharness.floats import Floats


@dataclass(frozen=True)
class AdmissibleSet:
    """The admissible gradients by some columns, jointly."""

    columns: tuple[int, ...]
    corners: Floats | None = None  # shape (corners, m * columns)
    convex: bool = True  # False if only the corners themselves are admissible
    constraint: Node | None = None  # over a point followed by a gradient
    rows: tuple[Subgradients, ...] = ()  # where there may be further corners
    # At a derived jump, for each row: the corners of each set of sides that meet in a kink.
    sheets: tuple[tuple[Floats, ...], ...] = ()


def admits(
    admissible_set: AdmissibleSet, point: Floats, gradient: Floats, tolerance: float
) -> bool:
    """For a gradient of shape (m, n), to a relative tolerance."""
    got = gradient[:, admissible_set.columns].ravel()
    if not np.isfinite(got).all():
        return False
    if admissible_set.constraint:
        return satisfies(admissible_set.constraint, point, gradient, tolerance) is True
    assert admissible_set.corners is not None
    corners, slack = admissible_set.corners, tolerance * np.abs(got).max()
    if any(
        _distance(x, got) <= slack
        for x in ([corners] if admissible_set.convex else corners[:, None])
    ):
        return True
    if admissible_set.sheets:
        by_row = zip(admissible_set.sheets, gradient[:, admissible_set.columns], strict=True)
        return all(any(_distance(x, row) <= slack for x in sheets) for sheets, row in by_row)
    jacobian, rows = gradient[:, admissible_set.columns], admissible_set.rows
    return bool(rows) and all(row.holds(jacobian, tolerance) for row in rows)


def _distance(corners: Floats, gradient: Floats) -> float:
    """From their convex hull. It is halved on the way, so that no difference overflows."""
    return 2 * float(np.abs(least_norm(corners / 2 - gradient / 2)).max())


def satisfies(constraint: Node, point: Floats, gradient: Floats, tolerance: float) -> bool | None:
    """None if the constraint has no meaning at the point."""
    numbers = exact_point([*point.tolist(), *np.nan_to_num(gradient).ravel().tolist()])
    try:
        return _nearly_holds(constraint, numbers, tolerance)
    except NoValue:
        return None


def _nearly_holds(node: Node, point: Point, tolerance: float) -> bool:
    if node.op in ("and", "or"):
        join = all if node.op == "and" else any
        return join(_nearly_holds(part, point, tolerance) for part in node.args)
    if node.op == "not":
        return not _nearly_holds(node.args[0], point, 0.0)
    if node.op != "compare":
        return holds(node, point)
    left, right = (to_float(x) for x in resolve(node.args, point, 60, -70))
    if np.isinf([left, right]).any() or node.payload == "!=" or tolerance == 0:
        return holds(node, point)
    slack = tolerance * max(1.0, abs(left), abs(right))
    at_most, at_least = left <= right + slack, left >= right - slack
    return {"<": at_most, ">": at_least, "=": at_most and at_least}[node.payload[0]]
