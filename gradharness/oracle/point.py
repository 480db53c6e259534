"""The truth at one point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from mpmath import libmp
from mpmath.libmp import finf, fnan, fzero

from gradharness.arithmetic.bounded import NotReal, NoValue, Raw, Singular
from gradharness.arithmetic.exact import Point, escalate, resolve, settle, to_float
from gradharness.expr.graph import Node
from gradharness.expr.interpreter import Interpreter
from gradharness.floats import Floats
from gradharness.oracle.claims import CLAIM_OF_KIND, FINEST, Accuracy, Allowance, Claim
from gradharness.oracle.convex import least_norm
from gradharness.oracle.limits import DerivedEdge, derive_edge
from gradharness.spec.locate import edges_at, is_finite
from gradharness.spec.problem import LoweredEdge, Problem

OUTSIDE = "outside"
UNDECIDED = "undecided"
DERIVED_KINDS = ("removable", "kink", "jump", "infinite_slope", "pole")


@dataclass
class PointTruth:
    numbers: list[Raw]  # flattened from shape (m, n, ...); the canonical choice at an edge
    claims: list[Claim]  # one for each of the n columns
    place: str | None = None  # `edge:NAME`, `outside`, `undecided`, or None on a smooth piece
    allowances: list[Allowance] = field(default_factory=list)


def places(problem: Problem) -> list[str | None]:
    """Every `place` that a point of this problem can have."""
    names = [edge.name for edge in problem.spec.edges] + list(DERIVED_KINDS)
    return [None, OUTSIDE, UNDECIDED, *dict.fromkeys(f"edge:{name}" for name in names)]


def truth_at(problem: Problem, point: Point, order: int, accuracy: Accuracy = FINEST) -> PointTruth:
    """The value (order 0), the gradient (1) or the Hessian (2)."""
    try:
        edges = edges_at(problem, point)
        if edges is None:
            return _uniform(problem, order, Claim.OUTSIDE, OUTSIDE)
        if edges:
            return _on_edges(problem, point, order, accuracy, edges)
        if is_finite(point):
            return _off_edges(problem, point, order, accuracy)
    except NoValue:
        pass
    return _uniform(problem, order, Claim.UNSPECIFIED, UNDECIDED)


def _uniform(problem: Problem, order: int, claim: Claim, place: str | None) -> PointTruth:
    return PointTruth([fnan] * (problem.m * problem.n**order), [claim] * problem.n, place)


def _off_edges(problem: Problem, point: Point, order: int, accuracy: Accuracy) -> PointTruth:
    values, nodes = problem.formulas.nodes(0), problem.formulas.nodes(order)

    def attempt(evaluate: Interpreter) -> list[Raw] | None:
        for node in values:
            evaluate(node)
        if evaluate.tied:
            raise Singular
        try:
            return [settle(evaluate(node), accuracy.bits, accuracy.floor) for node in nodes]
        except NotReal:
            return None

    try:
        numbers = escalate(point, attempt)
    except NotReal:
        return _uniform(problem, order, Claim.OUTSIDE, OUTSIDE)
    except Singular:
        numbers = None
    if numbers is not None:
        return PointTruth(numbers, [Claim.SMOOTH] * problem.n)
    if derived := derive_edge(problem, tuple(point)):
        return _on_derived_edge(problem, point, order, derived)
    if order == 0:
        return PointTruth(_resolve(values, point, accuracy), [Claim.SMOOTH] * problem.n)
    raise Singular


def _resolve(nodes: Sequence[Node], point: Point, accuracy: Accuracy) -> list[Raw]:
    return resolve(nodes, point, accuracy.bits, accuracy.floor)


def _raw(numbers: Floats) -> list[Raw]:
    return [libmp.from_float(float(x)) for x in numbers.flat]


def _on_edges(
    problem: Problem, point: Point, order: int, accuracy: Accuracy, edges: list[LoweredEdge]
) -> PointTruth:
    truth = _uniform(problem, order, Claim.UNSPECIFIED, f"edge:{edges[0].edge.name}")
    if order == 0:
        _fill_value(truth, problem, point, accuracy, edges)
        return truth
    owners = [next((e for e in edges if column in e.columns), None) for column in range(problem.n)]
    for owner in dict.fromkeys(owners):
        columns = tuple(column for column in range(problem.n) if owners[column] is owner)
        try:
            if order == 1:
                claim = _fill_gradient(truth, problem, point, accuracy, owner, columns)
            else:
                claim = _fill_hessian(truth, problem, point, accuracy, owners, columns)
        except NoValue:
            claim = Claim.UNSPECIFIED
        for column in columns:
            truth.claims[column] = claim
    return truth


def _fill_value(
    truth: PointTruth, problem: Problem, point: Point, accuracy: Accuracy, edges: list[LoweredEdge]
) -> None:
    stating = next((edge.formulas for edge in edges if edge.edge.value), problem.formulas)
    claim = Claim.SMOOTH
    try:
        truth.numbers = _resolve(stating.nodes(0), point, accuracy)
    except Singular:
        if any(edge.edge.kind == "pole" for edge in edges):
            truth.numbers, claim = [finf] * problem.m, Claim.POLE
        elif any(edge.edge.kind == "undefined" for edge in edges):
            truth.numbers, claim = [fzero] * problem.m, Claim.UNDEFINED
        elif is_finite(point) and (derived := derive_edge(problem, tuple(point))):
            truth.numbers = _raw(derived.value)
        else:
            claim = Claim.UNSPECIFIED
    truth.claims = [claim] * problem.n


def _fill_gradient(
    truth: PointTruth,
    problem: Problem,
    point: Point,
    accuracy: Accuracy,
    owner: LoweredEdge | None,
    columns: tuple[int, ...],
) -> Claim:
    claim = CLAIM_OF_KIND[owner.edge.kind] if owner else Claim.SMOOTH
    entries = [row * problem.n + column for row in range(problem.m) for column in columns]
    numbers = [finf if claim is Claim.POLE else fzero] * len(entries)
    if claim in (Claim.SMOOTH, Claim.SET):
        nodes = (owner or problem).formulas.nodes(1)
        numbers = _resolve([nodes[entry] for entry in entries], point, accuracy)
    if owner and claim is Claim.SET:
        allowance = _allowance(problem, point, owner, columns)
        truth.allowances.append(allowance)
        if allowance.convex and allowance.corners is not None and not owner.edge.gradient:
            numbers = _raw(least_norm(allowance.corners))
    for entry, number in zip(entries, numbers, strict=True):
        truth.numbers[entry] = number
    return claim


def _allowance(
    problem: Problem, point: Point, owner: LoweredEdge, columns: tuple[int, ...]
) -> Allowance:
    if owner.admissible:
        return Allowance(columns, constraint=owner.admissible)
    rows = [[to_float(x) for x in _resolve(corner, point, FINEST)] for corner in owner.corners]
    kept = [owner.columns.index(column) for column in columns]
    corners = np.array(rows).reshape(len(rows), problem.m, -1)[..., kept].reshape(len(rows), -1)
    convex = owner.edge.kind == "kink"
    # A corner beyond float64 still bounds the set on its side.
    largest = np.finfo(np.float64).max
    return Allowance(columns, corners.clip(-largest, largest) if convex else corners, convex)


def _fill_hessian(
    truth: PointTruth,
    problem: Problem,
    point: Point,
    accuracy: Accuracy,
    owners: list[LoweredEdge | None],
    rows: tuple[int, ...],
) -> Claim:
    def is_smooth(edge: LoweredEdge | None) -> bool:
        return not edge or (CLAIM_OF_KIND[edge.edge.kind] is Claim.SMOOTH and edge.edge.has_hessian)

    owner, n = owners[rows[0]], problem.n
    if not is_smooth(owner):
        return Claim.NO_HESSIAN
    nodes = (owner or problem).formulas.nodes(2)
    columns = [column for column in range(n) if is_smooth(owners[column])]
    entries = [(k * n + i) * n + j for k in range(problem.m) for i in rows for j in columns]
    numbers = _resolve([nodes[entry] for entry in entries], point, accuracy)
    for entry, number in zip(entries, numbers, strict=True):
        truth.numbers[entry] = number
    return Claim.SMOOTH


def _on_derived_edge(problem: Problem, point: Point, order: int, edge: DerivedEdge) -> PointTruth:
    place, n = f"edge:{edge.kind}", problem.n
    if order == 0:
        claim = Claim.POLE if np.isnan(edge.value).any() else Claim.SMOOTH
        return PointTruth(
            _raw(np.where(np.isnan(edge.value), np.inf, edge.value)), [claim] * n, place
        )
    if order == 2:
        if edge.hessian is None:
            return _uniform(problem, order, Claim.NO_HESSIAN, place)
        return PointTruth(_raw(edge.hessian), [Claim.SMOOTH] * n, place)
    claims = [CLAIM_OF_KIND[kind] for kind in edge.kinds]
    if edge.kind == "pole":
        return PointTruth([finf] * (problem.m * n), claims, place)
    gradient = np.where([claim is Claim.INFINITE_SLOPE for claim in claims], 0, edge.gradients[0])
    allowances = []
    if columns := [column for column in range(n) if claims[column] is Claim.SET]:
        corners = edge.gradients[..., columns].reshape(len(edge.gradients), -1)
        if "jump" in edge.kinds:
            canonical = _side_taken(problem, point, columns)
        else:
            canonical = least_norm(corners)
        gradient[:, columns] = canonical.reshape(problem.m, -1)
        allowances.append(Allowance(tuple(columns), corners, convex="jump" not in edge.kinds))
    return PointTruth(_raw(gradient), claims, place, allowances)


def _side_taken(problem: Problem, point: Point, columns: list[int]) -> Floats:
    numbers = [to_float(x) for x in _resolve(problem.formulas.nodes(1), point, FINEST)]
    if not all(map(math.isfinite, numbers)):
        raise Singular
    return np.array(numbers).reshape(problem.m, problem.n)[:, columns]
