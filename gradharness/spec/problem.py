"""A spec at one parameter set and vector length, as graphs of scalars.

A point is the arguments' n entries in order, the result has m, and derivatives are flattened
from shape (m, n) or (m, n, n).
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from gradharness.errors import UsageError
from gradharness.expr import graph as g
from gradharness.expr.derivative import Differentiator
from gradharness.expr.graph import Node
from gradharness.expr.library import Array, array
from gradharness.expr.lower import Scope
from gradharness.expr.syntax import parse
from gradharness.floats import Floats
from gradharness.spec.fields import within
from gradharness.spec.model import Edge, Spec

# A Hessian costs the square of the length, and long vectors are there to test reductions.
MAX_LENGTH_FOR_HESSIAN = 8


class Formulas:
    """A value and its derivatives: stated where the spec states them, derived otherwise."""

    def __init__(self, value: list[Node], stated: Mapping[tuple[int, int], Node], n: int) -> None:
        self._orders = [value]
        self._stated = stated
        self._by = [Differentiator(column) for column in range(n)]

    def nodes(self, order: int) -> list[Node]:
        while len(self._orders) <= order:
            stated = self._stated if len(self._orders) == 1 else {}
            self._orders.append(
                [
                    stated.get((row, column)) or by.of(node)
                    for row, node in enumerate(self._orders[-1])
                    for column, by in enumerate(self._by)
                ]
            )
        return self._orders[order]


@dataclass(frozen=True, eq=False)
class LoweredEdge:
    edge: Edge
    index: int  # in the spec's edges
    at: Node
    columns: tuple[int, ...]  # of the arguments that it concerns
    formulas: Formulas  # the edge's own where it has any, else the op's
    corners: tuple[list[Node], ...]  # each flattened from shape (m, columns)
    admissible: Node | None  # over a point followed by a gradient


class Problem:
    def __init__(
        self, spec: Spec, params: Mapping[str, float | Fraction], length: int | None = None
    ) -> None:
        self.spec = spec
        self.params = dict(params)
        self.length = length
        self.shapes = {
            arg.name: (arg.length or length or 1,) if arg.is_vector else () for arg in spec.args
        }
        self.columns: dict[str, slice] = {}
        self.n = 0
        for name, shape in self.shapes.items():
            self.columns[name] = slice(self.n, self.n + math.prod(shape))
            self.n += math.prod(shape)
        with within(spec.origin):
            self._lower()

    @cached_property
    def digest(self) -> str:
        """Names this mathematics, for caches."""
        params = {name: str(value) for name, value in self.params.items()}
        return hashlib.sha256(repr((self.spec, params, self.length)).encode()).hexdigest()[:24]

    @property
    def has_vectors(self) -> bool:
        return any(self.shapes.values())

    @property
    def max_order(self) -> int:
        longest = max(math.prod(shape) for shape in self.shapes.values())
        return 2 if longest <= MAX_LENGTH_FOR_HESSIAN else 1

    def shape(self, order: int) -> tuple[int, ...]:
        return (self.m, *(self.n,) * order)

    def split(self, points: Floats) -> dict[str, Floats]:
        """Points of shape (..., n) as one array for each argument."""
        return {
            name: points[..., self.columns[name]].reshape(points.shape[:-1] + shape)
            for name, shape in self.shapes.items()
        }

    def _lower(self) -> None:
        spec = self.spec
        entries = np.array([g.variable(column) for column in range(self.n)], dtype=object)
        names: dict[str, Array] = dict(self.split(entries))
        names |= {name: array(g.constant(value)) for name, value in self.params.items()}
        self.scope = Scope(names)
        for name, formula in spec.define.items():
            with within(f"define: {name}"):
                self.scope.names[name] = self.scope.lower(parse(formula))
        with within("value"):
            value = self.scope.numbers(spec.value)
        self.result_shape: tuple[int, ...] = value.shape
        self.m = int(value.size)
        self._value = list(value.flat)
        self._stated = self._gradient(spec.gradient)
        self.formulas = Formulas(self._value, self._stated, self.n)
        self.domain = self._condition("domain", spec.domain) or g.TRUE
        self.negative_zero = self._condition("negative_zero", spec.negative_zero)
        self.either_sign = self._condition("either_sign", spec.either_sign)
        self.scales = {
            name: self._shaped(f"scale: {name}", formula, ()).item()
            for name, formula in spec.scale.items()
        }
        self.invariant = self._constraint("invariants", spec.invariants)
        self.edges: list[LoweredEdge] = []
        for index, edge in enumerate(spec.edges):
            with within(f"edge {edge.name!r}"):
                self.edges.append(self._edge(index, edge))

    def _condition(self, field: str, formula: str | None) -> Node | None:
        with within(field):
            return None if formula is None else self.scope.condition(formula)

    def _shaped(self, field: str, formula: str, shape: tuple[int, ...]) -> Array:
        with within(field):
            nodes = self.scope.numbers(formula)
            if nodes.shape not in ((), shape):
                raise UsageError(f"has shape {nodes.shape}, but must have {shape}")
            return np.broadcast_to(nodes, shape)

    def _gradient(self, formulas: Mapping[str, str]) -> dict[tuple[int, int], Node]:
        stated = {}
        for name, formula in formulas.items():
            block = self._shaped(
                f"gradient: {name}", formula, self.result_shape + self.shapes[name]
            )
            for (row, column), node in np.ndenumerate(block.reshape(self.m, -1)):
                stated[row, self.columns[name].start + column] = node
        return stated

    def _constraint(self, field: str, formulas: Sequence[str]) -> Node | None:
        """Conditions in which `d_x` is the gradient by x."""
        if not formulas:
            return None
        slots = np.array([g.variable(self.n + i) for i in range(self.m * self.n)], dtype=object)
        blocks = self.split(slots.reshape(*self.result_shape, self.n))
        scope = Scope(self.scope.names | {f"d_{name}": block for name, block in blocks.items()})
        with within(field):
            return g.fold(g.both, [scope.condition(text, every_entry=True) for text in formulas])

    def _edge(self, index: int, edge: Edge) -> LoweredEdge:
        columns = tuple(c for name in edge.args for c in range(self.n)[self.columns[name]])
        value, stated = self._value, self._stated
        if edge.value is not None:
            value = list(self._shaped("value", edge.value, self.result_shape).flat)
            if edge.kind in ("removable", "at_infinity"):
                stated = {}
        if edge.kind == "kink":
            stated = self._gradient(dict.fromkeys(edge.args, "0"))
        stated = stated | self._gradient(edge.gradient)
        unchanged = value is self._value and stated == self._stated
        return LoweredEdge(
            edge,
            index,
            self._condition("at", edge.at) or g.TRUE,
            columns,
            self.formulas if unchanged else Formulas(value, stated, self.n),
            self._corners(edge, self.m * len(columns)),
            self._constraint("admissible", edge.admissible),
        )

    def _corners(self, edge: Edge, size: int) -> tuple[list[Node], ...]:
        with within("sides" if edge.kind == "jump" else "hull"):
            corners = [self.scope.numbers(formula) for formula in edge.corners]
            # One formula may give all the corners, as `eye(len(v))` does.
            if len(corners) == 1 and corners[0].ndim == 2 and corners[0].shape[1] == size:
                corners = list(corners[0])
            if any(corner.size != size for corner in corners):
                raise UsageError(f"each entry must be a gradient of {size} number(s)")
        return tuple(list(corner.flat) for corner in corners)
