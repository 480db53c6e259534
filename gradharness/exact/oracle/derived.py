"""Edges that a program does not declare, from the limits of its formulas on all sides."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Number, Singular
from gradharness.exact.arithmetic.exact import Point, holds, resolve, to_float
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.oracle.claims import FINEST
from gradharness.exact.oracle.limits import agree, directions, limit_along, piece_along
from gradharness.exact.program.model import Program
from gradharness.exact.program.pieces import piece
from gradharness.floats import Floats

MAX_JACOBIAN = 1024  # entries; each side costs four evaluations of it
_MOST_WALLS = 8

Side = Sequence[float]


@dataclass(frozen=True)
class DerivedEdge:
    kind: str
    kinds: list[str]  # for each column; `removable` where the gradient is continuous
    value: Floats  # NaN at a pole of either sign
    sides: list[Side] = field(default_factory=list)  # the directions that lead into the domain
    gradients: Floats = field(default_factory=lambda: np.empty(0))  # their limits: (sides, m, n)
    values: Floats = field(default_factory=lambda: np.empty(0))  # and the value's: (sides, m)


@lru_cache(maxsize=4096)
def derive_edge(program: Program, point: tuple[Number, ...]) -> DerivedEdge | None:
    """None if the limits do not decide what kind of point this is."""
    if program.m * program.n > MAX_JACOBIAN:
        return None
    try:
        return _derive(program, point)
    except NoValue:
        return None


def common_hessian(program: Program, point: Point, edge: DerivedEdge) -> Floats | None:
    if edge.kind != "removable":
        return None
    try:
        hessians = np.array([limit_along(program, point, side, 2) for side in edge.sides])
    except NoValue:
        return None
    return hessians[0] if np.isfinite(hessians).all() and _all_agree(hessians).all() else None


def _all_agree(limits: Floats) -> np.ndarray:
    return np.asarray(agree(limits, limits[0]).all(axis=0))


def _derive(program: Program, point: Point) -> DerivedEdge | None:
    sides, limits = _sides(program, point, directions(program.n)[:4])
    is_on_boundary = len(sides) < 4
    is_cone = not is_on_boundary and _is_curved(program, point, sides[0])
    if not is_cone:
        further = _sides(program, point, _onto_further_pieces(program, point))
        sides, limits = sides + further[0], limits + further[1]
    if not sides:
        return None
    values = np.array(limits)
    try:
        own = resolve(program.formulas.nodes(0), point, FINEST.bits, FINEST.floor)
        value = np.array([to_float(x) for x in own])
    except NoValue as reason:
        unbounded = np.isinf(values).all(axis=0)
        if not (_all_agree(values) | unbounded).all() or _turns_on_an_angle(program, point, values):
            undefined = DerivedEdge("undefined", ["undefined"] * program.n, np.zeros(program.m))
            return undefined if isinstance(reason, Singular) else None
        value = np.where(_all_agree(values), values[0], np.nan)
        if unbounded.any():
            if not isinstance(reason, Singular):
                return None  # the value is merely beyond float64, and beyond reach
            gradients = _gradients(program, point, sides)
            return DerivedEdge("pole", ["pole"] * program.n, value, sides, gradients)
    gradients = _gradients(program, point, sides)
    if np.isnan(gradients).any() or not np.isfinite(values).all():
        return None
    continuous = bool(agree(values, value).all())
    if is_on_boundary and continuous and _is_curved(program, point, sides[0]):
        gradients[0][_unbounded(program, point, sides[0], gradients)] = np.inf
    kinds = _kinds(program, gradients, continuous)
    if not continuous and (is_cone or "infinite_slope" in kinds):
        return None
    kind = next((k for k in ("infinite_slope", "jump", "kink") if k in kinds), "removable")
    return DerivedEdge(kind, kinds, value, sides, gradients, values)


def _turns_on_an_angle(program: Program, point: Point, limits: Floats) -> bool:
    """The angle of a zero vector is any, and the sides that were tried may all miss its cut."""
    angles = [x for x in g.walk(program.formulas.nodes(0)) if x.op == "atan2"]
    free = [x for x in angles if all(_is_zero(side, point) for side in x.args)]
    for end in (g.PI, g.neg(g.PI)) if free else ():
        with suppress(NoValue):
            values = piece(program, dict.fromkeys(free, end)).formulas.nodes(0)
            own = np.array([to_float(x) for x in resolve(values, point, FINEST.bits, FINEST.floor)])
            if not agree(limits, own).all():
                return True
    return False


def _is_zero(node: Node, point: Point) -> bool:
    with suppress(NoValue):
        return holds(g.compare("==", node, g.ZERO), point)
    return False


def _onto_further_pieces(program: Program, point: Point) -> list[Side]:
    """One direction for each piece that the first four miss."""
    every = directions(program.n)
    firsts: dict[object, int] = {}
    for index, direction in enumerate(every if len(every) > 4 else ()):
        firsts.setdefault(piece_along(program, point, direction), index)
    return [every[index] for piece, index in firsts.items() if piece and index >= 4]


def _sides(
    program: Program, point: Point, tried: Sequence[Side]
) -> tuple[list[Side], list[Floats]]:
    """The directions that lead into the domain, and the value's limit along each."""
    sides, limits = [], []
    for direction in tried:
        try:
            limits.append(limit_along(program, point, direction, 0))
        except NotReal:
            continue
        sides.append(direction)
    return sides, limits


def _gradients(program: Program, point: Point, sides: list[Side]) -> Floats:
    limits = [limit_along(program, point, side, 1) for side in sides]
    return np.reshape(limits, (-1, *program.shape(1)))


def _is_curved(program: Program, point: Point, side: Side) -> bool:
    """At the tip of a cone every direction has its own limit, so no list of them is whole."""
    turned = [d * (1 + (i + 1) / 4096) for i, d in enumerate(side)]
    first, second = _gradients(program, point, [side, turned])
    return bool((np.isfinite(first) & ~agree(first, second)).any())


def _unbounded(program: Program, point: Point, side: Side, known: Floats) -> np.ndarray:
    """The entries that grow without bound as a side nears a wall of the domain.

    Those of `x * log(x / y)` do at (0, 0), although each direction has a finite limit.
    """
    walls = [*program.args.columns.values(), *range(min(program.n, _MOST_WALLS))]
    largest = np.abs(known[0][np.isfinite(known[0])]).max(initial=0)
    bound = np.maximum(2 * np.abs(known).max(axis=0), 8 * largest)
    found = np.zeros(known.shape[1:], bool)
    for columns in walls:
        nearer = np.array(side)
        nearer[columns] *= 2.0**-48
        with suppress(NoValue):
            found |= np.abs(_gradients(program, point, [nearer.tolist()])[0]) > bound
    return found


def _kinds(program: Program, gradients: Floats, continuous: bool) -> list[str]:
    kinds = []
    for columns in program.args.columns.values():
        block = gradients[..., columns]
        steep = np.asarray(np.isinf(block).any(axis=(0, 1)))
        if not continuous:
            kind = "jump"
        else:
            kind = "removable" if _all_agree(block[..., ~steep]).all() else "kink"
        kinds += ["infinite_slope" if is_steep else kind for is_steep in steep]
    return kinds
