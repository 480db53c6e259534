"""The grid for a program that comes with an example: what that becomes at edges and other sizes."""

import itertools
from collections.abc import Iterator

import numpy as np

from gradharness.exact.expr.graph import Node
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.rows import ladder
from gradharness.exact.spaces.space import HUGE, TINY
from gradharness.floats import FORMATS, Floats, Format
from gradharness.inputs import arrays, op_edges

# The truth at an edge costs dozens of Jacobians, so a large program has fewer of them hunted.
_EDGES = (12, 40)
_OPERATIONS_FOR_EDGES = 30_000
_SIZES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 10, 100, 1e3, 1e5)
# Each entry visits every range whose ends are a factor of 2 apart, between these sizes.
_RAMP = np.geomspace(1e-3, 1e3, 22)
_RAMPS_APART = 3  # with more arguments than this, they move together
_MAX_PAIRS = 3
_IN_A_RANGE = 24


def around_example(program: Program, fmt: Format, where: Node | None) -> Floats:
    # Where float32 and float64 have the same points, they share the limits at edges.
    common = fmt if fmt.bits < 32 else FORMATS["float32"]
    mutations = _Mutations(program, common)
    rows = [*mutations.nearby(), *mutations.of_each(), *mutations.of_pairs(), *mutations.ramps()]
    rows = [*common.round(program.args.project(np.array([*rows, *mutations.sizes(_SIZES)])))]
    extremes = [size for size in ladder(fmt) if not TINY <= size <= HUGE]
    rows += mutations.sizes(extremes, sparse=True)
    rows += _at_edges(program, fmt, mutations.start, where)
    if where is not None:
        inside = np.concatenate([np.empty((0, program.n)), *arrays.within(program, fmt, where)])
        rows += [*inside[:: len(inside) // _IN_A_RANGE + 1]]
    return np.array([program.example, *program.args.project(np.array(rows))])


def _at_edges(program: Program, fmt: Format, start: Floats, where: Node | None) -> Iterator[Floats]:
    count = int(np.clip(_OPERATIONS_FOR_EDGES // program.cost, *_EDGES))
    for system in itertools.islice(op_edges.systems(program, where), count):
        for point in itertools.islice(op_edges.solutions(program, fmt, system, start), 1):
            moved = point != start
            toward = np.sign(np.where(moved, start - point, 0))
            yield from (point, fmt.step(point, toward), fmt.step(point, -toward))
            # Just beyond a threshold, the formula that it guards is at its worst.
            reach = np.where(point == 0, 2.0**-13, np.abs(point) / 2**8) * toward
            yield from (point + reach, point - reach)
    for system in itertools.islice(op_edges.overflows(program, fmt), count):
        yield from itertools.islice(op_edges.solutions(program, fmt, system, start), 1)


class _Mutations:
    def __init__(self, program: Program, fmt: Format) -> None:
        assert program.example is not None
        self._args, self._fmt, self._example = program.args, fmt, program.example
        self._draw = np.random.RandomState(program.n)
        self._shapes = {name: space.shape for name, space in program.args.spaces.items()}
        # Zeros and ties in the example would leave sizes and edges out of reach.
        is_plain = len(set(np.abs(self._example)) - {0}) == program.n
        generic = self._args.project(self._jittered(0.2, fills=True))
        self.start = fmt.round(self._example if is_plain else generic)
        self._parts = self._args.split(self.start)

    def _jittered(self, share: float, fills: bool = False) -> Floats:
        noise = self._draw.uniform(-share, share, self._args.n)
        return np.where((self._example == 0) & fills, np.abs(noise), self._example * (1 + noise))

    def _with(self, **parts: Floats | float) -> Floats:
        whole = (np.broadcast_to(parts.get(n, x), x.shape) for n, x in self._parts.items())
        return np.concatenate(list(whole), axis=None)

    def nearby(self) -> Iterator[Floats]:
        yield from (self.start, self._jittered(0.01), self._jittered(0.5), self._jittered(0.9))
        yield from (-self.start, np.abs(self.start), np.zeros(self._args.n), np.ones(self._args.n))
        for low, high in ((0, 1), (-1, 1), (-1, 1), (-4, 4), (-4, 4), (-30, 30)):
            yield self._draw.uniform(low, high, self._args.n)

    def of_each(self) -> Iterator[Floats]:
        for name, x in self._parts.items():
            for changed in _degenerate(np.where(np.isfinite(x), x, -1.0)):
                yield self._with(**{name: changed})

    def of_pairs(self) -> Iterator[Floats]:
        """Equal, opposite, parallel and nearly equal."""
        pairs = [
            (a, b)
            for a, b in itertools.permutations(self._shapes, 2)
            if self._shapes[a] == self._shapes[b][len(self._shapes[b]) - len(self._shapes[a]) :]
            and (self._shapes[a] != self._shapes[b] or a < b)
        ]
        pairs.sort(key=lambda pair: self._shapes[pair[0]] != self._shapes[pair[1]])
        for a, b in pairs[:_MAX_PAIRS]:
            x = self._parts[a]
            near = (x * (1 + self._draw.uniform(-gap, gap, x.shape)) for gap in (1e-2, 1e-4))
            for other in (x, -x, 2 * x, *near):
                yield self._with(**{b: other})
            yield self._with(**{a: 0.0, b: 0.0})
            if self._shapes[a] == self._shapes[b]:
                yield self._with(**{a: self._parts[b]})

    def ramps(self) -> Iterator[Floats]:
        """Through the sizes that training meets, with either sign.

        A custom rule may be wrong on a stretch that no edge of its forward pass points to.
        """
        names = list(self._parts)
        for group in [[name] for name in names] if len(names) <= _RAMPS_APART else [names]:
            for size, sign in itertools.product(_RAMP, (1, -1)):
                yield self._with(
                    **{name: sign * _at_size(self._parts[name], size) for name in group}
                )

    def sizes(
        self, sizes: Floats | list[float] | tuple[float, ...], sparse: bool = False
    ) -> Iterator[Floats]:
        """All arguments at each size, and each of them at some."""
        names = list(self._parts)
        for index, size in enumerate(sizes):
            scaled = {name: self._scaled(x, size) for name, x in self._parts.items()}
            alone = [names[index % len(names)]] if sparse else names[index % 2 :: 2]
            if not sparse or index % 2:
                yield self._with(**scaled)
            for name in alone if not sparse or not index % 2 else ():
                yield self._with(**{name: scaled[name] * (1 if len(names) > 1 else -1)})

    def _scaled(self, x: Floats, size: float) -> Floats:
        """With its largest entry at that size. An ordinary size keeps every entry ordinary."""
        finite = np.isfinite(x)
        scaled = x / np.abs(x[finite]).max(initial=1e-30) * size
        floor = 2 * TINY if size >= TINY else 0
        return np.where(np.abs(scaled) < floor, np.sign(x) * floor, scaled)


def _at_size(x: Floats, size: float) -> Floats:
    """With its typical entry at that size. A mask becomes a number like the others."""
    sizes = np.abs(x[np.isfinite(x) & (x != 0)])
    typical = np.exp(np.log(sizes).mean()) if len(sizes) else 1.0
    return np.where(np.isfinite(x), x / typical, -1.0) * size


def _degenerate(x: Floats) -> Iterator[Floats | float]:
    """Zeros, ties, lone large entries, and matrices that have lost rank."""
    yield from (0.0, 1.0, -1.0, -x)
    if x.size == 1:
        return
    first, last = np.arange(x.size).reshape(x.shape) == np.array([0, x.size - 1]).reshape(
        2, *(1,) * x.ndim
    )
    yield from (np.where(first, 0, x), np.where(last, 0, x), first * 1.0, last * 1.0, x.flat[0])
    yield np.where(x == np.sort(x, axis=None)[-2], x.max(), x)
    yield from (np.where(first, 300, x), np.where(last, -300, x))
    if x.ndim > 1:
        rows = x.reshape(-1, x.shape[-1])
        is_first = np.arange(len(rows))[:, None] == 0
        for changed in (0, rows[-1], 2 * rows[-1], rows[0, 0]):
            yield np.where(is_first, changed, rows).reshape(x.shape)
        yield np.eye(*x.shape[-2:])
