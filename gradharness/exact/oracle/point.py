"""The truth at one point."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from mpmath import libmp
from mpmath.libmp import finf, fnan, fzero

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Raw, Singular
from gradharness.exact.arithmetic.exact import Point, holds, resolve, to_float
from gradharness.exact.expr.graph import TRUE, ZERO, Node, compare, walk
from gradharness.exact.oracle.admissible import AdmissibleSet
from gradharness.exact.oracle.claims import CLAIM_OF_KIND, FINEST, Accuracy
from gradharness.exact.oracle.convex import least_norm
from gradharness.exact.oracle.derived import DerivedEdge, common_hessian, derive_edge
from gradharness.exact.oracle.limits import agree, is_deep_outside, limit_at_mask, smooth_truth
from gradharness.exact.oracle.subgradients import Subgradients
from gradharness.exact.program.locate import edges_at, is_finite, owners_of
from gradharness.exact.program.masks import is_masked
from gradharness.exact.program.model import Edge, Program
from gradharness.exact.truth import OUTSIDE, UNDECIDED, Claim
from gradharness.floats import Floats

DERIVED_KINDS = ("removable", "kink", "jump", "infinite_slope", "pole", "undefined", "masked")


@dataclass
class PointTruth:
    numbers: list[Raw]  # flattened from shape (m, n, ...); the canonical choice at an edge
    claims: list[Claim]  # one for each of the n columns
    location: str | None = None  # `edge:NAME`, `outside`, `undecided`, or None on a smooth piece
    admissible_sets: list[AdmissibleSet] = field(default_factory=list)


def locations(program: Program) -> list[str | None]:
    """Every `location` that a point of this program can have."""
    names = [edge.name for edge in program.edges] + list(DERIVED_KINDS)
    return [None, OUTSIDE, UNDECIDED, *dict.fromkeys(f"edge:{name}" for name in names)]


def truth_at(program: Program, point: Point, order: int, accuracy: Accuracy = FINEST) -> PointTruth:
    """The value (order 0), the gradient (1) or the Hessian (2)."""
    try:
        edges = edges_at(program, point)
        if edges is None:
            return _uniform(program, order, Claim.OUTSIDE, OUTSIDE)
        if edges:
            return _on_edges(program, point, order, accuracy, edges)
        if is_finite(point):
            return _off_edges(program, point, order, accuracy)
        if is_masked(program, np.array([to_float(x) for x, _ in point])):
            return _at_mask(program, point, order)
    except NoValue:
        pass
    return _uniform(program, order, Claim.UNSPECIFIED, UNDECIDED)


def _uniform(program: Program, order: int, claim: Claim, location: str | None) -> PointTruth:
    return PointTruth([fnan] * (program.m * program.n**order), [claim] * program.n, location)


def _off_edges(program: Program, point: Point, order: int, accuracy: Accuracy) -> PointTruth:
    try:
        return PointTruth(smooth_truth(program, point, order, accuracy), [Claim.SMOOTH] * program.n)
    except NotReal:
        return _uniform(program, order, Claim.OUTSIDE, OUTSIDE)
    except NoValue:  # also a tie of irrational numbers, which no precision decides
        derived = derive_edge(program, tuple(point))
    if derived:
        return _on_derived_edge(program, point, order, derived)
    if is_deep_outside(program, point):
        return _uniform(program, order, Claim.OUTSIDE, OUTSIDE)
    if order == 0:
        values = program.formulas.nodes(0)
        return PointTruth(_resolve(values, point, accuracy), [Claim.SMOOTH] * program.n)
    raise Singular


def _at_mask(program: Program, point: Point, order: int) -> PointTruth:
    numbers = limit_at_mask(program, tuple(point), order)
    exists = np.isfinite(numbers) if order else ~np.isnan(numbers)
    has_value = not order or np.isfinite(limit_at_mask(program, tuple(point), 0)).any()
    if not has_value and _moves_with_masks_only(program, point):
        exists[:] = False
    columns = exists.reshape(-1, program.n) if order else np.tile(exists[:, None], program.n)
    otherwise = Claim.NO_HESSIAN if order == 2 else Claim.UNDEFINED
    # Of an infinite value the limit is the canonical slope, and any finite one is admissible.
    claim = Claim.SMOOTH if has_value else Claim.SET if order == 1 else otherwise
    claims = [claim if column.all() else otherwise for column in columns.T]
    free = tuple(column for column, own in enumerate(claims) if own is Claim.SET)
    sets = [AdmissibleSet(free, constraint=TRUE)] if free else []
    return PointTruth(_raw(np.where(exists, numbers, 0)), claims, "edge:masked", sets)


def _moves_with_masks_only(program: Program, point: Point) -> bool:
    slopes = limit_at_mask(program, tuple(point), 1).reshape(-1, program.n)
    return not np.nan_to_num(slopes[:, np.isfinite([to_float(x) for x, _ in point])]).any()


def _resolve(nodes: Sequence[Node], point: Point, accuracy: Accuracy) -> list[Raw]:
    return resolve(nodes, point, accuracy.bits, accuracy.floor)


def _raw(numbers: Floats) -> list[Raw]:
    return [libmp.from_float(float(x)) for x in numbers.flat]


def _on_edges(
    program: Program, point: Point, order: int, accuracy: Accuracy, edges: list[Edge]
) -> PointTruth:
    truth = _uniform(program, order, Claim.UNSPECIFIED, f"edge:{edges[0].name}")
    if order == 0:
        _fill_value(truth, program, point, accuracy, edges)
        return truth
    owners = owners_of(program, edges)
    for owner in dict.fromkeys(owners):
        columns = tuple(column for column in range(program.n) if owners[column] is owner)
        try:
            if order == 1:
                claim = _fill_gradient(truth, program, point, accuracy, owner, columns)
            else:
                claim = _fill_hessian(truth, program, point, accuracy, owners, columns)
        except NoValue:
            claim = Claim.UNSPECIFIED
        for column in columns:
            truth.claims[column] = claim
    return truth


def _fill_value(
    truth: PointTruth, program: Program, point: Point, accuracy: Accuracy, edges: list[Edge]
) -> None:
    stating = next((edge.formulas for edge in edges if edge.states_value), program.formulas)
    claim = Claim.SMOOTH
    try:
        truth.numbers = _resolve(stating.nodes(0), point, accuracy)
    except Singular:
        if any(edge.kind == "pole" for edge in edges):
            truth.numbers, claim = [finf] * program.m, Claim.POLE
        elif any(edge.kind == "undefined" for edge in edges):
            truth.numbers, claim = [fzero] * program.m, Claim.UNDEFINED
        elif is_finite(point) and (derived := derive_edge(program, tuple(point))):
            limit = _on_derived_edge(program, point, 0, derived)
            truth.numbers, claim = limit.numbers, limit.claims[0]
        else:
            claim = Claim.UNSPECIFIED
    truth.claims = [claim] * program.n


def _fill_gradient(
    truth: PointTruth,
    program: Program,
    point: Point,
    accuracy: Accuracy,
    owner: Edge | None,
    columns: tuple[int, ...],
) -> Claim:
    claim = CLAIM_OF_KIND[owner.kind] if owner else Claim.SMOOTH
    entries = [row * program.n + column for row in range(program.m) for column in columns]
    numbers = [finf if claim is Claim.POLE else fzero] * len(entries)
    if claim in (Claim.SMOOTH, Claim.SET):
        nodes = (owner or program).formulas.nodes(1)
        numbers = _resolve([nodes[entry] for entry in entries], point, accuracy)
    if owner and claim is Claim.SET:
        admissible_set = _admissible_set(program, point, owner, columns)
        truth.admissible_sets.append(admissible_set)
        if (
            admissible_set.convex
            and admissible_set.corners is not None
            and not owner.states_gradient
        ):
            numbers = _raw(least_norm(admissible_set.corners))
    for entry, number in zip(entries, numbers, strict=True):
        truth.numbers[entry] = number
    return claim


def _admissible_set(
    program: Program, point: Point, owner: Edge, columns: tuple[int, ...]
) -> AdmissibleSet:
    if owner.admissible:
        return AdmissibleSet(columns, constraint=owner.admissible)
    rows = [[to_float(x) for x in _resolve(corner, point, FINEST)] for corner in owner.corners]
    kept = [owner.columns.index(column) for column in columns]
    corners = np.array(rows).reshape(len(rows), program.m, -1)[..., kept].reshape(len(rows), -1)
    convex = owner.kind == "kink"
    # A corner beyond float64 still bounds the set on its side.
    largest = np.finfo(np.float64).max
    return AdmissibleSet(columns, corners.clip(-largest, largest) if convex else corners, convex)


def _fill_hessian(
    truth: PointTruth,
    program: Program,
    point: Point,
    accuracy: Accuracy,
    owners: Sequence[Edge | None],
    rows: tuple[int, ...],
) -> Claim:
    def is_smooth(edge: Edge | None) -> bool:
        return not edge or (CLAIM_OF_KIND[edge.kind] is Claim.SMOOTH and edge.has_hessian)

    owner, n = owners[rows[0]], program.n
    if not is_smooth(owner):
        return Claim.NO_HESSIAN
    nodes = (owner or program).formulas.nodes(2)
    columns = [column for column in range(n) if is_smooth(owners[column])]
    entries = [(k * n + i) * n + j for k in range(program.m) for i in rows for j in columns]
    numbers = _resolve([nodes[entry] for entry in entries], point, accuracy)
    for entry, number in zip(entries, numbers, strict=True):
        truth.numbers[entry] = number
    return Claim.SMOOTH


def _on_derived_edge(program: Program, point: Point, order: int, edge: DerivedEdge) -> PointTruth:
    location, n = f"edge:{edge.kind}", program.n
    if order == 0:
        either_sign = np.isnan(edge.value)
        # The root of -0 is -0, so a pole that comes by a root may have either sign.
        by_root = edge.kind == "pole" and _takes_root_of_zero(program, point)
        claim = Claim.POLE if either_sign.any() or by_root else Claim.SMOOTH
        claims = [Claim.UNDEFINED if edge.kind == "undefined" else claim] * n
        return PointTruth(_raw(np.where(either_sign, np.inf, edge.value)), claims, location)
    if order == 2:
        if (hessian := common_hessian(program, point, edge)) is None:
            return _uniform(program, order, Claim.NO_HESSIAN, location)
        return PointTruth(_raw(hessian), [Claim.SMOOTH] * n, location)
    claims = [CLAIM_OF_KIND[kind] for kind in edge.kinds]
    if edge.kind == "undefined":
        return PointTruth([fzero] * (program.m * n), claims, location)
    if edge.kind == "pole":
        unbounded = np.isinf(edge.gradients).all(axis=0)
        return PointTruth(_raw(np.where(unbounded, np.inf, 0)), claims, location)
    gradient = np.where([claim is Claim.INFINITE_SLOPE for claim in claims], 0, edge.gradients[0])
    admissible_sets = []
    if columns := tuple(column for column in range(n) if claims[column] is Claim.SET):
        gradient[:, columns], admissible_set = _derived_set(program, point, edge, columns)
        admissible_sets.append(admissible_set)
    return PointTruth(_raw(gradient), claims, location, admissible_sets)


def _takes_root_of_zero(program: Program, point: Point) -> bool:
    for root in (node for node in walk(program.formulas.nodes(0)) if node.op == "sqrt"):
        with suppress(NoValue):
            if holds(compare("==", root.args[0], ZERO), point):
                return True
    return False


def _derived_set(
    program: Program, point: Point, edge: DerivedEdge, columns: tuple[int, ...]
) -> tuple[Floats, AdmissibleSet]:
    """The canonical gradient at a kink or a jump, and the admissible ones."""
    limits: list[Floats] = []
    for limit in edge.gradients[..., columns]:
        if not any(agree(limit, other).all() for other in limits):
            limits.append(limit)
    corners = np.reshape(limits, (len(limits), -1))
    if edge.kind == "jump":
        sheets = tuple(_sheets(edge, row, columns) for row in range(program.m))
        sides = AdmissibleSet(columns, corners, convex=False, sheets=sheets)
        return _side_taken(program, point, list(columns)), sides
    by_row = enumerate(np.swapaxes(limits, 0, 1)) if program.n > 1 else ()
    rows = tuple(Subgradients(program, point, row, list(columns), own) for row, own in by_row)
    least = rows[0].least() if len(rows) == 1 else least_norm(corners)
    return least.reshape(program.m, -1), AdmissibleSet(columns, corners, rows=rows)


def _sheets(edge: DerivedEdge, row: int, columns: tuple[int, ...]) -> tuple[Floats, ...]:
    """One result may jump where another has a kink, and one may have both."""
    values = edge.values[:, row]
    groups = np.unique(agree(values[:, None], values), axis=0)
    return tuple(edge.gradients[group, row][:, columns] for group in groups)


def _side_taken(program: Program, point: Point, columns: list[int]) -> Floats:
    numbers = [to_float(x) for x in _resolve(program.formulas.nodes(1), point, FINEST)]
    if not all(map(math.isfinite, numbers)):
        raise Singular
    return np.array(numbers).reshape(program.m, program.n)[:, columns]
