"""The usual size of a value or a derivative: what its rounding noise is measured against.

docs/contributing/judging.md, "The usual size", gives the rule.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from mpmath import mpf

from gradharness.exact.arithmetic import bounded as ar
from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import START_PRECISION, exact_point, to_float
from gradharness.exact.arithmetic.multiprecision import Mpmath
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.primitive import Function
from gradharness.exact.program.model import Program
from gradharness.exact.program.rounding import size_of
from gradharness.exact.spaces.arguments import blocks_of
from gradharness.exact.spaces.space import Space
from gradharness.floats import Floats

_SATURATING = ("exp", "expm1", "cosh", "sinh", "tanh", "erf", "erfc")
# The ranges of the entries of the points near 1. Most domains hold some of them.
_RANGES = ((0.3, 0.9), (-1.5, 1.5), (-1.5, 1.5), (-0.9, -0.3), (1.1, 1.9), (0.3, 0.9), (1.1, 1.9))
_DIRECTIONS = 3
# A size within this factor of 1 counts as 1.
_ABOUT_ONE = 8


class _Unsaturated(Mpmath):
    """With the argument of each function that saturates held between -1 and 1."""

    def call(self, function: Function, a: Any) -> Any:
        if function.name in _SATURATING and abs(x := to_float(a[0])) > 1:
            a = ar.from_float(math.copysign(1, x))
        return super().call(function, a)


@lru_cache(maxsize=256)
def usual_sizes(program: Program, result: Space, order: int) -> "UsualSizes":
    return UsualSizes(program, result, order)


class UsualSizes:
    """Each array here has a number for each block."""

    def __init__(self, program: Program, result: Space, order: int) -> None:
        self._program, self._order = program, order
        self.blocks = list(blocks_of(program.args, result, order))
        self._values = set(g.walk(program.formulas.nodes(0)))
        draw = np.random.RandomState(program.n)
        self._near_one = np.array([draw.uniform(*ends, program.n) for ends in _RANGES])
        self._alike = cache(self._in_other_directions)

    def at(self, point: Floats) -> Floats:
        stated = self._stated(point)
        if self._program.n == 1:
            return np.fmax(self.unit, stated)
        finite = np.where(np.isfinite(point), point, -1.0)
        sizes = [np.abs(part).max() for part in self._program.args.split(finite).values()]
        terms = np.nan_to_num(self._terms(finite))
        usual = self.unit * self._decay(finite)
        if (terms > usual).any():
            exponents = tuple(math.frexp(size or max(sizes) or 0.5)[1] for size in sizes)
            ceiling = np.where(self._always_cancels, np.inf, self._alike(exponents))
            usual = np.fmax(usual, np.minimum(terms, ceiling))
        return np.fmax(usual, stated)

    @cached_property
    def _plain(self) -> list[Floats]:
        """The numbers themselves at the points near 1."""
        return [self._sizes(point, of_terms=False) for point in self._near_one]

    @cached_property
    def _always_cancels(self) -> np.ndarray:
        """As the Hessian of |x - y| does, if it is written as a norm."""
        return np.asarray(np.fmax.reduce(self._plain) < self._typical_terms / 100)

    @cached_property
    def _typical_terms(self) -> Floats:
        return _median([self._sizes(point) for point in self._near_one])

    @cached_property
    def _typical(self) -> Floats:
        """A formula whose terms are far larger than their sum gains little by that."""
        ceiling = np.where(self._always_cancels, np.inf, 2 * np.fmax.reduce(self._plain))
        return np.fmin(self._typical_terms, ceiling)

    @cached_property
    def unit(self) -> Floats:
        """The size near 1. It is less than 1 only if it is far less at larger inputs too."""
        largest = self._typical
        for factor in (1, 30, 1000):
            for point in self._near_one[:5] if (largest < 1 / _ABOUT_ONE).any() else ():
                largest = np.fmax(largest, self._sizes(factor * point))
        floor = np.where(largest > 0, np.minimum(_ABOUT_ONE * largest, 1), 1)
        return np.maximum(self._typical, floor)

    def _decay(self, point: Floats) -> Floats | float:
        """The share of that size that is left when an array is large, as for `normalize`."""
        probe = next((i for i, sizes in enumerate(self._plain) if (sizes > 0).any()), 0)
        large = self._near_one[probe].copy()
        arrays = [
            part for part in self._program.args.columns.values() if part.stop - part.start > 1
        ]
        for turn, columns in enumerate(arrays):
            # Each array has it in another place, or they would be parallel.
            place = (np.abs(point[arrays[0]]).argmax() + turn) % len(point[columns])
            if abs(largest := max(point[columns], key=abs)) > 1:
                large[columns.start + place] = largest
        if (large == self._near_one[probe]).all():
            return 1.0
        left = self._sizes(large, of_terms=False)
        alone = np.array([block.stands_alone for block in self.blocks])
        decays = (self._plain[probe] > 0) & ~(left >= self._plain[probe]) & ~alone
        return np.divide(
            np.nan_to_num(left), self._plain[probe], out=np.ones_like(left), where=decays
        )

    def _in_other_directions(self, exponents: tuple[int, ...]) -> Floats:
        """With each argument of its given size. Only large arguments make terms count."""
        counts = [space.size for space in self._program.args.spaces.values()]
        powers = np.repeat(exponents, counts)
        found: list[Floats] = []
        for tried, direction in enumerate(self._near_one / 1.5):
            # Further directions are needed only where a flat piece or the domain got in the way.
            if tried >= _DIRECTIONS and (np.fmax.reduce(found) > 0).all():
                break
            with np.errstate(over="ignore"):
                alike, raised = np.ldexp(direction, powers), np.ldexp(direction, powers.clip(0))
            numbers = self._sizes(alike, of_terms=False)
            found.append(np.fmax(numbers, self._terms(raised)) if max(exponents) > 1 else numbers)
        return np.nan_to_num(np.fmax.reduce(found))

    def _terms(self, point: Floats) -> Floats:
        return np.fmax(self._sizes(point), self._sizes(point, arithmetic=Mpmath))

    def _sizes(
        self, point: Floats, of_terms: bool = True, arithmetic: type[Mpmath] = _Unsaturated
    ) -> Floats:
        """The largest of each block; NaN where the program has none."""
        program = self._program
        exact = exact_point(program.args.project(point).tolist())
        run = Interpreter(arithmetic(START_PRECISION), exact)
        size = self._without_cancelling(run) if of_terms else lambda node: size_of(run, node)
        try:
            for node in program.formulas.nodes(0) if run(program.domain) else ():
                run(node)
            sizes = [size(node) if run(program.domain) else np.nan for node in self._nodes]
        except (NoValue, RecursionError):
            return np.full(len(self.blocks), np.nan)
        shaped = np.reshape(sizes, program.shape(self._order))
        largest = np.array([shaped[block.slices].max() for block in self.blocks])
        return np.where(np.isfinite(largest), largest, np.nan)

    @property
    def _nodes(self) -> list[Node]:
        return self._program.formulas.nodes(self._order)

    def _without_cancelling(self, run: Interpreter) -> Callable[[Node], float]:
        """The size of a derivative if all the terms of the chain rule had one sign."""

        def own(node: Node) -> mpf:
            return abs(mpf(run(node)[0]))  # a factor may lie beyond float64

        @cache
        def size(node: Node) -> mpf:
            op, parts = "" if node in self._values else node.op, node.args
            if op in ("add", "neg"):
                return sum(map(size, parts))
            if op == "select":
                return size(parts[1 if run(parts[0]) else 2])
            if op == "pick":
                run(parts[0])
                return size(parts[1 + run.winners[parts[0]]])
            if op == "mul":
                return size(parts[0]) * size(parts[1])
            if op == "div":
                return size(parts[0]) * own(g.div(g.ONE, parts[1]))
            return own(node)

        return lambda node: to_float(size(node)._mpf_)

    def _stated(self, point: Floats) -> Floats | float:
        if not (self._program.scales and self._order):
            return 0.0
        run = Interpreter(Mpmath(START_PRECISION), exact_point(point.tolist()))
        try:
            stated = {name: size_of(run, node) for name, node in self._program.scales.items()}
        except NoValue:
            return 0.0
        return np.array([math.prod(stated.get(name, 0.0) for name in b.names) for b in self.blocks])


def _median(rows: list[Floats]) -> Floats:
    """Of each column's positive numbers, since a flat piece says nothing; else 0."""
    columns = [column[column > 0] for column in np.transpose(rows)]
    return np.array(
        [np.sort(column)[len(column) // 2] if len(column) else 0.0 for column in columns]
    )
