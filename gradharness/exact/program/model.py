"""A program: spaces in, a space out, and graphs of primitives between them.

A point has n numbers and the result m. Derivatives are flattened from shape (m, n) or (m, n, n).
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradharness.errors import within
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.primitives import differentiator
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.space import Space
from gradharness.floats import Floats, Format

_COSTLY = 600
EDGE_KINDS = ("kink", "removable", "infinite_slope", "undefined", "jump", "pole", "at_infinity")


def variables(args: Arguments) -> dict[str, Array]:
    """Each argument as an array of the variables that stand for its entries."""
    return args.split(np.array([g.variable(column) for column in range(args.n)], dtype=object))


class Formulas:
    """A value and its derivatives. Those that are not stated, by row and column, are derived."""

    def __init__(self, value: list[Node], stated: Mapping[tuple[int, int], Node], n: int) -> None:
        self.stated = stated
        self._orders = [value]
        self._by = [differentiator(column) for column in range(n)]

    def nodes(self, order: int) -> list[Node]:
        while len(self._orders) <= order:
            stated = self.stated if len(self._orders) == 1 else {}
            self._orders.append(
                [
                    stated.get((row, column)) or by(node)
                    for row, node in enumerate(self._orders[-1])
                    for column, by in enumerate(self._by)
                ]
            )
        return self._orders[order]


@dataclass(frozen=True, eq=False)
class Edge:
    """Points at which the derivative is not simply that of the program's formulas."""

    name: str
    kind: str
    at: Node
    columns: tuple[int, ...]  # of the arguments that it concerns
    formulas: Formulas  # the edge's own where it has any, else the program's
    corners: tuple[list[Node], ...] = ()  # each flattened from shape (m, columns)
    admissible: Node | None = None  # over a point followed by a gradient
    states_value: bool = False
    states_gradient: bool = False
    has_hessian: bool = True


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    args: Arguments
    result: Space
    formulas: Formulas
    domain: Node = g.TRUE
    edges: Sequence[Edge] = ()  # the oracle derives those that are left out
    invariant: Node | None = None  # over a point followed by a gradient
    negative_zero: Node | None = None  # where a zero value must be -0
    scales: Mapping[str, Node] = field(default_factory=dict)  # the least scale, by argument
    names: Mapping[str, Array] = field(default_factory=dict)  # for `--where`, beside the arguments
    example: Floats | None = None  # an ordinary point, from which the samples set out
    # For one of a family of programs: which one it is, and how much sparser its grid may be.
    params: Mapping[str, float | Fraction] = field(default_factory=dict)
    length: int | None = None
    stride: int = 1
    # The member whose parameters put their edges on numbers of a format; None if none moves.
    with_rounded_edges: Callable[[Format], "Program | None"] = lambda fmt: None

    @property
    def n(self) -> int:
        return self.args.n

    @property
    def m(self) -> int:
        return self.result.size

    @property
    def max_order(self) -> int:
        return min(space.max_order for space in self.args.spaces.values())

    @cached_property
    def cost(self) -> int:
        """The operations in its value and its Jacobian."""
        return sum(1 for _ in g.walk(self.formulas.nodes(0) + self.formulas.nodes(1)))

    @property
    def is_costly(self) -> bool:
        """As a spec with the eigenvalues of three rows is. An envelope then takes a second."""
        has_matrix = any(len(space.shape) > 1 for space in self.args.spaces.values())
        is_geometric = has_matrix or (self.args.curved and self.n > 8)
        return is_geometric and self.example is None and self.cost > _COSTLY

    @cached_property
    def depends(self) -> NDArray[np.bool_]:
        """Which inputs stand in the formula of each result, in shape (m, n)."""
        values = self.formulas.nodes(0)
        return np.array([[x.variables >> k & 1 for k in range(self.n)] for x in values], bool)

    def shape(self, order: int) -> tuple[int, ...]:
        return (self.m, *(self.n,) * order)

    def precondition(self, where: str | None) -> Node | None:
        """A user's condition on the inputs."""
        with within("--where"):
            scope = Scope({**variables(self.args), **self.names})
            return None if where is None else scope.condition(where)

    @cached_property
    def digest(self) -> str:
        """Names this mathematics, for caches."""
        facts: list[object] = [self.args.spaces, self.result, list(self.scales)]
        facts += [self.params, self.length, self.stride]
        facts += [] if self.example is None else [self.example.tolist()]
        tests = [self.domain, self.invariant, self.negative_zero, self.result.either_sign]
        nodes = [*self.scales.values()]
        for edge in self.edges:
            facts += [edge.name, edge.kind, edge.columns, len(edge.corners)]
            facts += [edge.states_value, edge.states_gradient, edge.has_hessian]
            tests += [edge.at, edge.admissible]
            nodes += [node for corner in edge.corners for node in corner]
        for formulas in (self.formulas, *(edge.formulas for edge in self.edges)):
            facts.append(list(formulas.stated))
            nodes += [*formulas.nodes(0), *formulas.stated.values()]
        facts += [[test is None for test in tests], g.fingerprint([*filter(None, tests), *nodes])]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
