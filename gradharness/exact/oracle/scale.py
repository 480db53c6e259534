"""The scale of a value or a derivative: its size at random inputs of the same magnitude.

Rounding noise is measured against it. docs/contributing/judging.md gives the reason for each part.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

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

# The ranges of the random entries at magnitude 1. Most domains hold some of them.
_RANGES = ((0.3, 0.9), (-1.5, 1.5), (-1.5, 1.5), (-0.9, -0.3), (1.1, 1.9), (0.3, 0.9), (1.1, 1.9))
_DRAWS = 3  # at other magnitudes
ALIKE = 8  # sizes within this factor of each other are not told apart


class _Unsaturated(Mpmath):
    """A saturated result is small, but keeps the noise of the terms that made it."""

    def call(self, function: Function, a: Any) -> Any:
        if function.saturates and abs(x := to_float(a[0])) > 1:
            a = ar.from_float(math.copysign(1, x))
        return super().call(function, a)


class _Sizes(NamedTuple):
    """A row for each point, and a column for each block."""

    plain: Floats
    of_terms: Floats  # as if no terms of the chain rule cancelled


@lru_cache(maxsize=256)
def scales_of(program: Program, result: Space, order: int) -> "Scales":
    return Scales(program, result, order)


class Scales:
    """Each array here has a number for each block."""

    def __init__(self, program: Program, result: Space, order: int) -> None:
        self._program, self._order = program, order
        self.blocks = list(blocks_of(program.args, result, order))
        self._values = set(g.walk(program.formulas.nodes(0)))
        self._counts = [space.size for space in program.args.spaces.values()]
        self._at_magnitude = cache(self._draw)

    @cached_property
    def near_one(self) -> Floats:
        """The scale of a function of one number, wherever that lies."""
        terms = self._at_magnitude((0,) * len(self._counts)).of_terms
        is_about_one = (terms > 1 / ALIKE).any(axis=0) | ~terms.any(axis=0)
        return np.maximum(_median(terms), is_about_one)

    @cached_property
    def _mixes_inputs(self) -> bool:
        """If not, each number is a function of one input, however many stand side by side."""
        return any(x.variables.bit_count() > 1 for x in self._program.formulas.nodes(self._order))

    def at(self, point: Floats) -> Floats:
        scale = self.near_one if self._program.n == 1 else self._of_several(point)
        return np.fmax(scale, self._stated(point))

    def _of_several(self, point: Floats) -> Floats:
        point = np.where(np.isfinite(point), point, -1.0)
        sizes = [np.abs(part).max() for part in self._program.args.split(point).values()]
        own = tuple(math.frexp(size or max(sizes) or 1)[1] - 1 for size in sizes)
        # Small inputs keep the noise of inputs near 1, and so does a lone number of any size.
        raised = tuple(max(x, 0) * (n > 1) for x, n in zip(own, self._counts, strict=True))
        at_one, there = (_median(self._at_magnitude(x).of_terms) for x in ((0,) * len(own), raised))
        shrinks = (there > 0) & (there < at_one / ALIKE) & self._mixes_inputs
        share = np.divide(there, at_one / ALIKE, out=np.ones_like(there), where=shrinks)
        least = self.near_one * share
        # It grows with the inputs only as far as the point's own terms do.
        here = np.fmax(*(self._sizes(point, kind).of_terms[0] for kind in (_Unsaturated, Mpmath)))
        if not (here > least).any():
            return np.asarray(least)
        plain = [self._at_magnitude(x).plain.max(axis=0, initial=0) for x in (own, raised)]
        return np.maximum(least, np.minimum(here, np.max([there, *plain], axis=0)))

    def _draw(self, exponents: tuple[int, ...]) -> _Sizes:
        """At random points whose arguments have these powers of two."""
        draw, powers = np.random.RandomState(self._program.n), np.repeat(exponents, self._counts)
        with np.errstate(over="ignore"):
            points = [np.ldexp(draw.uniform(*ends, len(powers)), powers) for ends in _RANGES]
        # A point outside the domain or on a flat piece says nothing.
        telling = (sizes for sizes in map(self._sizes, points) if sizes.of_terms.any())
        found = [*islice(telling, _DRAWS if any(exponents) else None)] or [self._nothing]
        return _Sizes(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def _nothing(self) -> _Sizes:
        return _Sizes(*np.zeros((2, 1, len(self.blocks))))

    def _sizes(self, point: Floats, arithmetic: type[Mpmath] = _Unsaturated) -> _Sizes:
        """The largest of each block; 0 where the program has none."""
        program, nodes = self._program, self._program.formulas.nodes(self._order)
        exact = exact_point(program.args.project(point).tolist())
        run = Interpreter(arithmetic(START_PRECISION), exact)
        try:
            if not run(program.domain):
                return self._nothing
            for node in program.formulas.nodes(0):
                run(node)
            rows = [[size_of(run, x) for x in nodes], [*map(self._without_cancelling(run), nodes)]]
        except (NoValue, RecursionError):
            return self._nothing
        shaped = np.reshape(rows, (2, *program.shape(self._order)))
        largest = np.array([[[row[block.slices].max() for block in self.blocks]] for row in shaped])
        return _Sizes(*np.where(np.isfinite(largest), largest, 0.0))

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


def _median(rows: Floats) -> Floats:
    """Of each column's positive numbers, since a flat piece says nothing; else 0."""
    columns = [column[column > 0] for column in np.transpose(rows)]
    return np.array(
        [np.sort(column)[len(column) // 2] if len(column) else 0.0 for column in columns]
    )
