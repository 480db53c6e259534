"""A spec held against itself: its gradient against its value, and its edges against the limits."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from gradharness.exact.arithmetic.bounded import NotReal, NoValue, Singular
from gradharness.exact.arithmetic.exact import (
    escalate,
    exact_point,
    resolve,
    to_float,
    try_condition,
)
from gradharness.exact.expr.graph import TRUE, Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.oracle.admissible import satisfies
from gradharness.exact.oracle.claims import FINEST
from gradharness.exact.oracle.point import truth_at
from gradharness.exact.program.locate import edges_at, owners_of, walls
from gradharness.exact.program.model import Edge, Formulas, Program
from gradharness.exact.spec.model import Spec
from gradharness.exact.spec.variants import programs
from gradharness.exact.truth import OUTSIDE, UNDECIDED, Claim
from gradharness.floats import FORMATS, Floats
from gradharness.inputs.grid import grid
from gradharness.verify.edge_rules import EdgePoint, show
from gradharness.verify.sides import agree, tolerance_of

_SMOOTH_NUMBERS = 400  # gradient entries to compare for each program
_LEAST_SMOOTH_POINTS = 12
_POINTS_PER_EDGE = 6

Owners = tuple[Edge | None, ...]  # for each column
Groups = dict[Hashable, list[Floats]]


def check_spec(spec: Spec) -> list[str]:
    """The spec's problems, one line each. With none, it agrees with itself wherever tried."""
    audit = _Audit(spec)
    with np.errstate(all="ignore"):
        for program in programs(spec):
            audit.check(program, grid(program, FORMATS["float32"]))
        # Some edges, such as x == 0.3 of a parameter, lie on a float64 only.
        if len(audit.reached) < len(audit.stated):
            for program in programs(spec):
                audit.check(program, grid(program, FORMATS["float64"]))
    return audit.report()


def _grouped(program: Program, points: Floats) -> tuple[Groups, Groups, dict[Owners, list[Floats]]]:
    """The irregular samples, the smooth ones and those on edges, each with the simplest first."""

    def piece(evaluate: Interpreter) -> tuple[bool, Hashable]:
        for wall in walls(program):
            evaluate(wall)
        # A floor has pieces without end, and they are all alike.
        ways = [side for x, side in evaluate.sides.items() if x.op != "floor" or side == 0]
        return evaluate.tied, tuple(ways)

    irregular: Groups = defaultdict(list)
    smooth: Groups = defaultdict(list)
    on_edges = defaultdict(list)
    for point in points:
        exact = exact_point(point.tolist())
        try:
            edges = edges_at(program, exact)
            if edges:
                on_edges[owners_of(program, edges)].append(point)
            elif edges is not None:
                tied, ways = escalate(exact, piece)
                # Formulas break down at round numbers, which a spread of samples would skip.
                plain = np.isin(np.abs(point), (0, 0.5, 1, 2, 3)).all()
                kind = (tied, ways, tuple(point.tolist()) if plain and program.n == 1 else plain)
                (irregular if tied or plain else smooth)[kind].append(point)
        except NoValue:
            irregular[None].append(point)
    return irregular, smooth, on_edges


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


def _moderate(points: list[Floats], owners: Owners) -> list[Floats]:
    """Two probes can mistake a limit where a coordinate is extreme, as x**1e-40 looks constant."""
    sizes = np.abs(np.nan_to_num(points, posinf=0, neginf=0))
    is_steep = any(edge and edge.kind == "infinite_slope" for edge in owners)
    least = 2.0**-4 if is_steep else 2.0**-12  # 1 - x**0.003 is still far from 1 at both probes
    keep = ((sizes == 0) | ((sizes > least) & (sizes < 2.0**12))).all(axis=1)
    return list(itertools.compress(points, keep)) or points[:2]


class _Audit:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.stated = [edge for edge in spec.edges if not edge.derived]
        self.unmet = {edge.name for edge in spec.edges if edge.derived}
        self.found: dict[Hashable, str] = {}  # the first program of each subject
        self.reached: set[int] = set()
        self.decided: set[int] = set()
        self.jumped: set[int] = set()
        self.has_values = False

    def report(self) -> list[str]:
        lines = list(self.found.values())
        for index, edge in enumerate(self.stated):
            if index not in self.reached:
                fault = "no sample lies on it, or earlier edges take all that do"
            elif index not in self.decided:
                fault = "the op has no limits around it to hold it against"
            elif edge.kind == "jump" and index not in self.jumped:
                fault = "the value does not jump; it is a kink"
            else:
                continue
            lines.append(f"edge {edge.name!r}: {fault}")
        lines += [f"edge {name!r}: no sample shows one" for name in sorted(self.unmet)]
        return lines if self.has_values else ["value: no sample of the domain has one", *lines]

    def note(self, subject: str, program: Program, point: Floats, fault: str) -> None:
        params = {name: np.array(float(x)) for name, x in program.params.items()}
        named = program.args.split(point) | params
        place = ", ".join(f"{name} = {show(numbers)}" for name, numbers in named.items())
        self.found.setdefault(subject, f"{subject}: at {place}, {fault}")

    def check(self, program: Program, points: Floats) -> None:
        irregular, smooth, on_edges = _grouped(program, points)
        derived = Formulas(program.formulas.nodes(0), {}, program.n).nodes(1)
        count = max(_SMOOTH_NUMBERS // (program.m * program.n), _LEAST_SMOOTH_POINTS)
        for group in (irregular, smooth):
            for point in _in_turn(group.values(), count // 2):
                self._check_off_edges(program, point, derived)
        for point in _in_turn(on_edges.values(), count // 4):
            self._check_invariants(program, point)
        share = _POINTS_PER_EDGE if program.n <= 3 else 2
        tried: dict[Edge | None, int] = defaultdict(int)
        for owners, group_points in on_edges.items():
            if any(tried[owner] < 3 * share for owner in owners):
                for point in _spread(_moderate(group_points, owners), share):
                    for owner in dict.fromkeys(owners):
                        tried[owner] += 1
                        self._check_edge(program, point, owner, owners)

    def _check_off_edges(self, program: Program, point: Floats, derived: list[Node]) -> None:
        exact = exact_point(point.tolist())
        truth = truth_at(program, exact, 1)
        if truth.location == OUTSIDE:
            return
        self.has_values |= truth.location != UNDECIDED
        if truth.location is not None:
            self._check_undeclared(program, point, truth.location)
            return
        try:
            slopes = resolve(derived, exact, FINEST.bits, FINEST.floor)
        except NoValue:
            return
        both = np.array([[to_float(x) for x in row] for row in (truth.numbers, slopes)])
        shaped = both.reshape(2, program.m, program.n)
        both = program.args.along_tangents(np.stack([point] * 2), shaped)
        for name, columns in program.args.columns.items():
            stated, right = both[..., columns]
            # Below the oracle's floor, one formula may give 0 and the other the last subnormal.
            differs = not agree(stated, right, tolerance_of(program))
            if differs and np.abs(stated - right).max() > 1e-320:
                fault = f"it is {show(stated)}, but the value's derivative is {show(right)}"
                self.note(f"gradient: {name}", program, point, fault)
        self._check_invariants(program, point)

    def _check_undeclared(self, program: Program, point: Floats, location: str) -> None:
        kind = location.removeprefix("edge:")
        if self._is_foretold(program, point, kind):
            self.unmet.discard(kind)
        elif location == UNDECIDED and _is_irregular(program, point):
            self.note("edges", program, point, "the limits decide nothing; declare an edge there")
        # A spec of a value alone leaves its edges to the oracle.
        elif kind not in (UNDECIDED, "removable") and (self.spec.gradient or self.spec.edges):
            self.note(f"edges: {kind}", program, point, "there is one that no edge declares")

    def _is_foretold(self, program: Program, point: Floats, kind: str) -> bool:
        tests = (edge.at for edge in self.spec.edges if edge.derived and edge.name == kind)
        return any(try_condition(program.precondition(at) or TRUE, point.tolist()) for at in tests)

    def _check_invariants(self, program: Program, point: Floats) -> None:
        if program.invariant is None:
            return
        truth = truth_at(program, exact_point(point.tolist()), 1)
        gradient = np.array([to_float(x) for x in truth.numbers]).reshape(program.shape(1))
        if max(truth.claims) <= Claim.SET and np.isfinite(gradient).all():
            tolerance = max(tolerance_of(program), 1e-9)
            if satisfies(program.invariant, point, gradient, tolerance) is False:
                self.note("invariants", program, point, f"the gradient {show(gradient)} breaks one")

    def _check_edge(
        self, program: Program, point: Floats, owner: Edge | None, owners: Owners
    ) -> None:
        columns = [column for column, other in enumerate(owners) if other is owner]
        here = EdgePoint(program, point, owner, columns)
        self.has_values = True
        if owner:
            subject = f"edge {owner.name!r}"
            index = program.edges.index(owner)
            self.reached.add(index)
            self.decided |= {index} if here.is_decided else set()
            self.jumped |= {index} if here.jumped else set()
        else:
            beside = next(other for other in owners if other).name
            subject = f"the arguments that edge {beside!r} leaves out"
        if fault := next(here.faults(), None):
            self.note(subject, program, point, fault)


def _is_irregular(program: Program, point: Floats) -> bool:
    """Whether the formulas tie or break down, as opposed to lying beyond the oracle's reach."""

    def attempt(evaluate: Interpreter) -> bool:
        for node in program.formulas.nodes(0) + program.formulas.nodes(1):
            evaluate(node)
        return evaluate.tied

    try:
        return escalate(exact_point(point.tolist()), attempt)
    except NoValue as reason:
        return isinstance(reason, Singular | NotReal)
