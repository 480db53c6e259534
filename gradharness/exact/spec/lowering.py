"""A spec, at one parameter set and length, to a program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from gradharness.errors import UsageError, within
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array, array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.syntax import parse
from gradharness.exact.program.model import Edge, Formulas, Program, variables
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import Tuple, UpToSign, space_of
from gradharness.exact.spaces.space import Space
from gradharness.exact.spaces.vector import MAX_LENGTH_FOR_HESSIAN
from gradharness.exact.spec.model import USUAL_LENGTH, Spec, StatedEdge
from gradharness.exact.spec.rounded_edges import rounded_params
from gradharness.floats import Format

Stated = dict[tuple[int, int], Node]


def make_program(
    spec: Spec, params: Mapping[str, float | Fraction], length: int | None = None
) -> Program:
    def with_rounded_edges(fmt: Format) -> Program | None:
        moved = rounded_params(spec, params, fmt)
        return None if moved == params else make_program(spec, moved, length)

    with within(spec.origin):
        lowering = _Lowering(spec, params, length)
        for edge in spec.edges:
            if edge.derived:  # it changes no truth, but a mistake in it must still be reported
                lowering.condition(f"edge {edge.name!r}: at", edge.at)
        program = Program(
            spec.name,
            lowering.args,
            lowering.result,
            lowering.formulas,
            domain=lowering.condition("domain", spec.domain) or g.TRUE,
            negative_zero=lowering.condition("negative_zero", spec.negative_zero),
            scales={
                name: lowering.shaped(f"scale: {name}", formula, ()).item()
                for name, formula in spec.scale.items()
            },
            invariant=lowering.constraint("invariants", spec.invariants),
            edges=[lowering.edge(edge) for edge in spec.edges if not edge.derived],
            names=lowering.scope.names,
            params=dict(params),
            length=length,
            stride=_stride(spec, length),
            with_rounded_edges=with_rounded_edges,
        )
        return replace(program, stride=6) if program.is_costly else program


def _stride(spec: Spec, length: int | None) -> int:
    """The truth costs more with every entry, and each length repeats much of the others."""
    if length is not None and length > MAX_LENGTH_FOR_HESSIAN:
        return 6
    return 1 if length in (None, USUAL_LENGTH) or len(spec.lengths) == 1 else 2


class _Lowering:
    def __init__(
        self, spec: Spec, params: Mapping[str, float | Fraction], length: int | None
    ) -> None:
        self.args = Arguments({arg.name: arg.space(length) for arg in spec.args})
        constants = {name: array(g.constant(value)) for name, value in params.items()}
        self.scope = Scope(variables(self.args) | constants)
        for name, formula in spec.define.items():
            with within(f"define: {name}"):
                self.scope.names[name] = self.scope.lower(parse(formula))
        self.result, value = self._result(spec.value)
        if either_sign := self.condition("either_sign", spec.either_sign):
            if isinstance(self.result, Tuple):
                raise UsageError(
                    "either_sign: the value must be one array, not several unlike ones"
                )
            self.result = UpToSign(self.result.shape, either_sign)
        self.formulas = Formulas(value, self._gradient(spec.gradient), self.args.n)

    def condition(self, field: str, formula: str | None) -> Node | None:
        with within(field):
            return None if formula is None else self.scope.condition(formula)

    def shaped(self, field: str, formula: str, shape: tuple[int, ...]) -> Array:
        with within(field):
            nodes = self.scope.numbers(formula)
            if nodes.shape not in ((), shape):
                raise UsageError(f"has shape {nodes.shape}, but must have {shape}")
            return np.broadcast_to(nodes, shape)

    def constraint(self, field: str, formulas: Sequence[str]) -> Node | None:
        """Conditions in which `d_x` is the gradient by x."""
        if not formulas:
            return None
        n = self.args.n
        slots = np.array([g.variable(n + i) for i in range(self.result.size * n)], dtype=object)
        blocks = self.args.split(slots.reshape(*self.result.shape, n))
        scope = Scope(self.scope.names | {f"d_{name}": block for name, block in blocks.items()})
        with within(field):
            return g.fold(g.both, [scope.condition(text, every_entry=True) for text in formulas])

    def edge(self, edge: StatedEdge) -> Edge:
        every = range(self.args.n)
        columns = tuple(column for name in edge.args for column in every[self.args.columns[name]])
        with within(f"edge {edge.name!r}"):
            return Edge(
                edge.name,
                edge.kind,
                self.condition("at", edge.at) or g.TRUE,
                columns,
                self._formulas_on(edge),
                self._corners(edge, self.result.size * len(columns)),
                self.constraint("admissible", edge.admissible),
                states_value=edge.value is not None,
                states_gradient=bool(edge.gradient),
                has_hessian=edge.has_hessian,
            )

    def _result(self, formula: str) -> tuple[Space, list[Node]]:
        with within("value"):
            parts = self.scope.results(formula)
        shapes = [part.shape for part in parts]
        space = space_of(shapes[0]) if len(parts) == 1 else Tuple.of(shapes)
        return space, [node for part in parts for node in part.flat]

    def _gradient(self, formulas: Mapping[str, str]) -> Stated:
        stated = {}
        for name, formula in formulas.items():
            shape = self.result.shape + self.args.spaces[name].shape
            block = self.shaped(f"gradient: {name}", formula, shape)
            for (row, column), node in np.ndenumerate(block.reshape(self.result.size, -1)):
                stated[row, self.args.columns[name].start + column] = node
        return stated

    def _formulas_on(self, edge: StatedEdge) -> Formulas:
        value, stated = self.formulas.nodes(0), dict(self.formulas.stated)
        if edge.value is not None:
            space, value = self._result(edge.value)
            if space != self.result:
                value = list(self.shaped("value", edge.value, self.result.shape).flat)
            if edge.kind in ("removable", "at_infinity"):
                stated = {}
        if edge.kind == "kink":
            stated = self._gradient(dict.fromkeys(edge.args, "0"))
        stated |= self._gradient(edge.gradient)
        unchanged = edge.value is None and stated == self.formulas.stated
        return self.formulas if unchanged else Formulas(value, stated, self.args.n)

    def _corners(self, edge: StatedEdge, size: int) -> tuple[list[Node], ...]:
        with within("sides" if edge.kind == "jump" else "hull"):
            corners = [self.scope.numbers(formula) for formula in edge.corners]
            # One formula may give all the corners, as `eye(len(v))` does.
            if len(corners) == 1 and corners[0].ndim == 2 and corners[0].shape[1] == size:
                corners = list(corners[0])
            if any(corner.size != size for corner in corners):
                raise UsageError(f"each entry must be a gradient of {size} number(s)")
        return tuple(list(corner.flat) for corner in corners)
