"""The failing element's own mathematics: the entrywise ops before and after the guilty one."""

from contextlib import suppress

import numpy as np

from gradharness.blame.element import Index, index_within
from gradharness.blame.wording import format_of
from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import exact_point, resolve, to_float
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.primitives import FUNCTIONS, differentiator
from gradharness.lowering import entries
from gradharness.lowering.elementwise import FORMULAS
from gradharness.record.model import Op, Record, Value

_DEPTH = 10
_MOST_AFTER = 40
_ROUNDINGS = 8


class Entrywise:
    def __init__(
        self, record: Record, guilty: Op, index: Index, pinned: dict[Value, float] | None = None
    ) -> None:
        """A pinned value is a variable, and has that number in place of its own."""
        self._record, self._guilty, self.index, self._pinned = record, guilty, index, pinned or {}
        self.fmt = format_of(record, guilty.outputs[0])
        self.variables: list[Value] = []
        self.point: list[float] = []
        self.ops: set[Op] = set()
        self._nodes: dict[Value, Node] = {}
        self._is_closed = False
        self.node(guilty.outputs[0])
        self._is_closed = True  # what only the later ops read is held fixed
        made = self._follow_results()
        self.results = [
            value
            for value in made
            if value.moves and (value in record.seeds or set(record.consumers[value]) - self.ops)
        ]

    def place(self, value: Value) -> Index:
        return index_within(self.index, self._record.numbers[value].shape)

    def _formula(self, op: Op) -> bool:
        """Whether the op is known. A sum or a reshaping of one number is a copy."""
        sizes = [x.size for x in self._record.arrays([*op.inputs, *op.outputs])]
        return bool(op.formula) or (sizes == [1, 1] and op.name in _OF_ONE_NUMBER)

    def _follow_results(self) -> list[Value]:
        record, made = self._record, [self._guilty.outputs[0]]
        size = record.numbers[made[0]].size
        for op in record.ops[record.ops.index(self._guilty) + 1 :]:
            is_next = self._formula(op) and not set(op.inputs).isdisjoint(made)
            if is_next and record.numbers[op.outputs[0]].size == size and len(made) < _MOST_AFTER:
                made.append(op.outputs[0])
                self.node(made[-1])
        return made

    def node(self, value: Value, depth: int = 0) -> Node:
        if value not in self._nodes:
            self._nodes[value] = self._lowered(value, depth)
        return self._nodes[value]

    def _lowered(self, value: Value, depth: int) -> Node:
        op, array = self._record.producers.get(value), self._record.numbers[value]
        is_fixed = not value.moves and array.dtype != bool
        if (
            op
            and self._formula(op)
            and depth < _DEPTH
            and value not in self._pinned
            and not is_fixed
        ):
            self.ops.add(op)
            name, operands = op.formula or ("copy", op.inputs)
            nodes = [
                self.node(x, depth + 1) if isinstance(x, Value) else entries.literal(x, self.fmt)
                for x in operands
            ]
            return nodes[0] if name == "copy" else FORMULAS[name](*nodes)
        number = array[self.place(value)].item()
        if not value.moves or self._is_closed:
            return entries.literal(number)
        self.variables.append(value)
        self.point.append(self._pinned.get(value, number))
        return g.variable(len(self.point) - 1)

    def at_the_edge(self) -> "Entrywise":
        """If only rounding parts the guilty op's input from the end of its domain, put it there."""
        formula = self._guilty.formula
        name = formula and ("sqrt" if formula.name in ("pow", "rsqrt", "entr") else formula.name)
        if not formula or name not in FUNCTIONS or not isinstance(formula.operands[0], Value):
            return self
        value = formula.operands[0]
        node = g.as_number(self.node(value))
        slopes = [differentiator(k)(node) for k in range(len(self.point))]
        with suppress(NoValue):
            exact = exact_point(self.point)
            reach = np.abs([*map(to_float, resolve(slopes, exact, 20, -1100))]) @ self._roundings()
            for end in filter(np.isfinite, FUNCTIONS[name].domain):
                gap = abs(to_float(resolve([node - end], exact, 20, -1100)[0]))
                if 0 < gap <= _ROUNDINGS * reach:
                    return Entrywise(self._record, self._guilty, self.index, {value: float(end)})
        return self

    def _roundings(self) -> np.ndarray:
        """A computed number below 0 may be what is left of terms as large as its fellows."""
        sizes = np.abs(self.point)
        for k, value in enumerate(self.variables):
            if (
                value in self._guilty.inputs
                and value in self._record.producers
                and self.point[k] < 0
            ):
                array = self._record.numbers[value]
                sizes[k] = np.abs(array[np.isfinite(array)]).max(initial=0)
        return np.asarray(sizes * self.fmt.eps)


_OF_ONE_NUMBER = (
    *("sum", "mean", "reduce_sum", "reshape", "view", "squeeze", "unsqueeze", "getitem", "slice"),
    *("broadcast_in_dim", "flatten"),
)
