"""A spec held against itself: its gradient against its value, and its edges against the limits."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from gradharness.arithmetic.bounded import NotReal, NoValue, Singular
from gradharness.arithmetic.exact import escalate, exact_point, resolve, to_float
from gradharness.expr.graph import Node
from gradharness.expr.interpreter import Interpreter
from gradharness.floats import FORMATS, Floats
from gradharness.judge.geometry import on_sphere
from gradharness.oracle.admissible import satisfies
from gradharness.oracle.claims import FINEST, Claim
from gradharness.oracle.point import OUTSIDE, UNDECIDED, truth_at
from gradharness.samples.grid import grid
from gradharness.spec.locate import edges_at, walls
from gradharness.spec.model import Spec
from gradharness.spec.problem import Formulas, LoweredEdge, Problem
from gradharness.spec.variants import problems
from gradharness.verify.edge_rules import EdgePoint, show
from gradharness.verify.sides import agree, tolerance_of

_SMOOTH_NUMBERS = 400  # gradient entries to compare for each problem
_LEAST_SMOOTH_POINTS = 12
_POINTS_PER_EDGE = 6

Owners = tuple[LoweredEdge | None, ...]  # for each column


def check_spec(spec: Spec) -> list[str]:
    """The spec's problems, one line each. With none, it agrees with itself wherever tried."""
    audit = _Audit(spec)
    with np.errstate(all="ignore"):
        for problem in problems(spec):
            audit.check(problem, grid(problem, FORMATS["float32"]))
        # Some edges, such as x == 0.3 of a parameter, lie on a float64 only.
        if len(audit.reached) < len(spec.edges):
            for problem in problems(spec):
                audit.check(problem, grid(problem, FORMATS["float64"]))
    return audit.report()


@dataclass
class _Census:
    """The samples by where they lie, the simplest first."""

    smooth: dict[Hashable, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    on_edges: dict[Owners, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    irregular: dict[Hashable, list[Floats]] = field(default_factory=lambda: defaultdict(list))


def _take_census(problem: Problem, points: Floats) -> _Census:
    def piece(evaluate: Interpreter) -> tuple[bool, Hashable]:
        for wall in walls(problem):
            evaluate(wall)
        # A floor has pieces without end, and they are all alike.
        ways = [way for node, way in evaluate.ways.items() if node.op != "floor" or way == 0]
        return evaluate.tied, tuple(ways)

    census = _Census()
    for point in points:
        exact = exact_point(point.tolist())
        try:
            edges = edges_at(problem, exact)
            if edges:
                owners = (
                    next((e for e in edges if c in e.columns), None) for c in range(problem.n)
                )
                census.on_edges[tuple(owners)].append(point)
            elif edges is not None:
                tied, ways = escalate(exact, piece)
                # Formulas break down at round numbers, which a spread of samples would skip.
                plain = np.isin(np.abs(point), (0, 0.5, 1, 2, 3)).all()
                kind = (tied, ways, tuple(point.tolist()) if plain and problem.n == 1 else plain)
                (census.irregular if tied or plain else census.smooth)[kind].append(point)
        except NoValue:
            census.irregular[None].append(point)
    return census


def _spread(points: list[Floats], count: int) -> list[Floats]:
    """The simplest few, then the others evenly by size."""
    simplest = max(count // 3, 1)
    rest = sorted(points[simplest:], key=lambda point: float(point[np.abs(point).argmax()]))
    places = np.linspace(0, len(rest) - 1, min(count - simplest, len(rest))).astype(int)
    return points[:simplest] + [rest[place] for place in places]


def _in_turn(groups: Iterable[list[Floats]], total: int) -> list[Floats]:
    """About so many points, with every group's simplest first."""
    groups = list(groups)
    shares = [_spread(group, max(total // len(groups), 2)) for group in groups]
    rounds = itertools.chain.from_iterable(itertools.zip_longest(*shares))
    return [point for point in rounds if point is not None][:total]


def _moderate(points: list[Floats]) -> list[Floats]:
    """Two probes can mistake a limit where a coordinate is extreme, as x**1e-40 looks constant."""
    sizes = np.abs(np.nan_to_num(points, posinf=0, neginf=0))
    keep = ((sizes == 0) | ((sizes > 2.0**-12) & (sizes < 2.0**12))).all(axis=1)
    return list(itertools.compress(points, keep)) or points[:2]


class _Audit:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.found: dict[Hashable, str] = {}  # the first problem of each subject
        self.reached: set[int] = set()
        self.decided: set[int] = set()
        self.jumped: set[int] = set()
        self.has_values = False

    def report(self) -> list[str]:
        lines = list(self.found.values())
        for index, edge in enumerate(self.spec.edges):
            if index not in self.reached:
                fault = "no sample lies on it, or earlier edges take all that do"
            elif index not in self.decided:
                fault = "the op has no limits around it to hold it against"
            elif edge.kind == "jump" and index not in self.jumped:
                fault = "the value does not jump; it is a kink"
            else:
                continue
            lines.append(f"edge {edge.name!r}: {fault}")
        return lines if self.has_values else ["value: no sample of the domain has one", *lines]

    def note(self, subject: str, problem: Problem, point: Floats, fault: str) -> None:
        named = problem.split(point) | {k: np.array(float(v)) for k, v in problem.params.items()}
        place = ", ".join(f"{name} = {show(numbers)}" for name, numbers in named.items())
        self.found.setdefault(subject, f"{subject}: at {place}, {fault}")

    def check(self, problem: Problem, points: Floats) -> None:
        census = _take_census(problem, points)
        derived = Formulas(problem.formulas.nodes(0), {}, problem.n).nodes(1)
        count = max(_SMOOTH_NUMBERS // (problem.m * problem.n), _LEAST_SMOOTH_POINTS)
        for group in (census.irregular, census.smooth):
            for point in _in_turn(group.values(), count // 2):
                self._check_off_edges(problem, point, derived)
        for point in _in_turn(census.on_edges.values(), count // 4):
            self._check_invariants(problem, point)
        share = _POINTS_PER_EDGE if problem.n <= 3 else 2
        tried: dict[LoweredEdge | None, int] = defaultdict(int)
        for owners, group_points in census.on_edges.items():
            if any(tried[owner] < 3 * share for owner in owners):
                for point in _spread(_moderate(group_points), share):
                    for owner in dict.fromkeys(owners):
                        tried[owner] += 1
                        self._check_edge(problem, point, owner, owners)

    def _check_off_edges(self, problem: Problem, point: Floats, derived: list[Node]) -> None:
        exact = exact_point(point.tolist())
        truth = truth_at(problem, exact, 1)
        if truth.place == OUTSIDE:
            return
        self.has_values |= truth.place != UNDECIDED
        if truth.place is not None:
            self._check_undeclared(problem, point, truth.place)
            return
        try:
            slopes = resolve(derived, exact, FINEST.bits, FINEST.floor)
        except NoValue:
            return
        both = np.array([[to_float(x) for x in row] for row in (truth.numbers, slopes)])
        both = on_sphere(problem, np.stack([point] * 2), both.reshape(2, problem.m, problem.n))
        for name, columns in problem.columns.items():
            stated, right = both[..., columns]
            # Below the oracle's floor, one formula may give 0 and the other the last subnormal.
            if (
                not agree(stated, right, tolerance_of(problem))
                and np.abs(stated - right).max() > 1e-320
            ):
                fault = f"it is {show(stated)}, but the value's derivative is {show(right)}"
                self.note(f"gradient: {name}", problem, point, fault)
        self._check_invariants(problem, point)

    def _check_undeclared(self, problem: Problem, point: Floats, place: str) -> None:
        kind = place.removeprefix("edge:")
        if place == UNDECIDED and _is_irregular(problem, point):
            self.note("edges", problem, point, "the limits decide nothing; declare an edge there")
        # A spec of a value alone leaves its edges to the oracle.
        elif kind not in (UNDECIDED, "removable") and (self.spec.gradient or self.spec.edges):
            self.note(f"edges: {kind}", problem, point, "there is one that no edge declares")

    def _check_invariants(self, problem: Problem, point: Floats) -> None:
        if problem.invariant is None:
            return
        truth = truth_at(problem, exact_point(point.tolist()), 1)
        gradient = np.array([to_float(x) for x in truth.numbers]).reshape(problem.shape(1))
        if max(truth.claims) <= Claim.SET and np.isfinite(gradient).all():
            tolerance = max(tolerance_of(problem), 1e-9)
            if satisfies(problem.invariant, point, gradient, tolerance) is False:
                self.note("invariants", problem, point, f"the gradient {show(gradient)} breaks one")

    def _check_edge(
        self, problem: Problem, point: Floats, owner: LoweredEdge | None, owners: Owners
    ) -> None:
        columns = [column for column, other in enumerate(owners) if other is owner]
        here = EdgePoint(problem, point, owner, columns)
        self.has_values = True
        if owner:
            subject = f"edge {owner.edge.name!r}"
            self.reached.add(owner.index)
            self.decided |= {owner.index} if here.is_decided else set()
            self.jumped |= {owner.index} if here.jumped else set()
        else:
            beside = next(other for other in owners if other).edge.name
            subject = f"the arguments that edge {beside!r} leaves out"
        if fault := next(here.faults(), None):
            self.note(subject, problem, point, fault)


def _is_irregular(problem: Problem, point: Floats) -> bool:
    """Whether the formulas tie or break down, as opposed to lying beyond the oracle's reach."""

    def attempt(evaluate: Interpreter) -> bool:
        for node in problem.formulas.nodes(0) + problem.formulas.nodes(1):
            evaluate(node)
        return evaluate.tied

    try:
        return escalate(exact_point(point.tolist()), attempt)
    except NoValue as reason:
        return isinstance(reason, Singular | NotReal)
