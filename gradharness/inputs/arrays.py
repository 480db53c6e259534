"""The grid for programs of arrays: each space's own, and how the arguments lie to each other."""

import itertools
from collections.abc import Iterator

import numpy as np

from gradharness.exact.arithmetic.exact import try_condition
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.program.model import Program
from gradharness.exact.spaces import axis
from gradharness.exact.spaces.number import ANCHORS
from gradharness.exact.spaces.rows import ladder, on_unit_sphere, sweep
from gradharness.exact.spaces.space import Coverage
from gradharness.floats import Floats, Format
from gradharness.inputs import rays
from gradharness.inputs.rays import Ray

_MAX_AXES = 4
_MAX_PAIRS = 3
_SHARES = (0.25, 0.625)  # anchors for a number whose domain holds no usual one
_IN_A_RANGE = 160  # about so many points are spread over a range that the user names


def with_arrays(program: Program, fmt: Format, where: Node | None) -> Floats:
    builder = _Builder(program, fmt)
    parts = [*builder.each_alone(), *builder.together(), *builder.landmarks()]
    if where is not None:
        parts += builder.within(where)
    return np.concatenate(parts)


def within(program: Program, fmt: Format, where: Node) -> list[Floats]:
    return _Builder(program, fmt).within(where)


class _Builder:
    def __init__(self, program: Program, fmt: Format) -> None:
        self._program, self._args, self._fmt = program, program.args, fmt
        self._stride, self._periodic = program.stride, rays.periodic(program)
        spaces = program.args.spaces
        self._numbers = {name: space for name, space in spaces.items() if space.entrywise}
        self._arrays = {name: space for name, space in spaces.items() if not space.entrywise}
        self._draw = np.random.RandomState(program.n)
        streams = {name: stream for stream, name in enumerate(self._arrays)}
        self._anchor = np.concatenate(
            [s.anchor(streams.get(name, 0)) for name, s in spaces.items()]
        )
        self._beside = ANCHORS if self._has_value_with(ANCHORS) else _SHARES
        for name in self._numbers:
            self._anchor[self._args.columns[name]] = self._beside[0]

    def _has_value_with(self, numbers: tuple[float, ...]) -> bool:
        rows = (
            self._rows({name: np.array(numbers) for name in self._numbers}) if self._numbers else ()
        )
        return not len(rows) or any(
            try_condition(self._program.domain, row.tolist()) for row in rows
        )

    def _rows(self, blocks: dict[str, Floats]) -> Floats:
        """With the other arguments at the anchor."""
        rows = np.tile(self._anchor, (len(next(iter(blocks.values()))), 1))
        for name, block in blocks.items():
            rows[:, self._args.columns[name]] = block.reshape(len(rows), -1)
        return self._args.project(rows)

    def _coverage(self, stride: int, stream: int = 0) -> Coverage:
        return Coverage(stride, stream, has_angles=bool(self._periodic))

    def each_alone(self) -> Iterator[Floats]:
        # With several arrays, most of the points go to how they lie to each other.
        stride = self._stride * (1 if len(self._arrays) == 1 else 4 * len(self._arrays))
        for stream, (name, space) in enumerate(self._arrays.items()):
            block = space.grid(self._fmt, self._coverage(stride, stream))
            beside = {other: np.resize(self._beside, len(block)) for other in self._numbers}
            yield self._rows({name: block} | beside)
        zeros = {name: np.zeros((6, space.size)) for name, space in self._arrays.items()}
        for name, space in self._numbers.items():
            yield self._rows({name: space.grid(self._fmt, self._coverage(self._stride))})
            yield self._rows({name: axis.signed([0, 1, 0.3])} | zeros)

    def together(self) -> Iterator[Floats]:
        args, arrays = self._args, self._arrays
        couples = itertools.combinations(arrays, 2)
        alike = [(a, b) for a, b in couples if arrays[a].shape == arrays[b].shape]
        for stream, (a, b) in enumerate(alike[:_MAX_PAIRS]):
            pairs = arrays[a].pairs(self._fmt, self._coverage(self._stride, stream))
            first, second = np.hsplit(pairs[np.isfinite(pairs).all(axis=1)], 2)
            yield self._rows({a: first, b: second})
        if len(args.spaces) > (2 if alike else 1):
            sizes = np.concatenate([[0], ladder(self._fmt), sweep(-4, 4, 2)])[:: self._stride, None]
            yield args.project(sizes * self._draw.uniform(-1, 1, (len(sizes), args.n)))

    def _rays(self, every_axis: bool) -> Iterator[Ray]:
        """For each argument from its element nearest to 0, and for a pair from equality."""
        args = self._args
        for position, (name, space) in enumerate(args.spaces.items()):
            size, columns = space.size, args.columns[name]
            axes = np.eye(size)[: _MAX_AXES if every_axis else 1]
            directions = [axes[0], -axes[-1]]
            if size > 1:
                directions.append(on_unit_sphere(self._draw.uniform(-1, 1, size)))
            if every_axis and size > 1:
                directions += [*axes[1:], *-axes[:-1], np.ones(size), -np.ones(size)]
            starts = [space.project(np.zeros(size))]
            others = list(self._arrays)[:position]
            partners = [other for other in others if self._arrays[other].shape == space.shape]
            starts += [self._anchor[args.columns[partner]] for partner in partners[:1]]
            for start, direction in itertools.product(starts, directions):
                origin, whole = self._anchor.copy(), np.zeros(args.n)
                origin[columns], whole[columns] = start, direction
                yield Ray(self._program, self._fmt, origin, whole)

    def landmarks(self) -> Iterator[Floats]:
        """Guards and other edges at some length, and each quarter, half and whole turn."""
        program, fmt = self._program, self._fmt
        conditions = [program.domain, *(edge.at for edge in program.edges)]
        tested = rays.tested(conditions + program.formulas.nodes(0))
        clear = [2 ** (fmt.precision // 2), 2 ** (fmt.precision - 2)]
        for ray in self._rays(every_axis=False):
            # Only on an axis is a length exact, so that a step of one ULP means something.
            steps = [1, *clear] if ray.direction.max() == 1 and self._stride == 1 else clear[:1]
            turns = ray.crossings(self._periodic, np.arange(1, 14) / 2)[:4]
            yield ray.at(axis.neighbours(fmt, ray.edges(tested), steps))
            yield ray.at(axis.neighbours(fmt, turns, steps[:2]))

    def within(self, where: Node) -> list[Floats]:
        """A range that the user names may be narrower than any step of the grid."""
        fmt, tested = self._fmt, rays.tested([where])
        parts = []
        for ray in self._rays(every_axis=True):
            if len(marks := np.sort(ray.edges(tested))):
                ends = np.concatenate([marks[:1] / 2, marks, marks[-1:] * 2])
                spans = [np.linspace(low, high, 7)[1:-1] for low, high in itertools.pairwise(ends)]
                parts.append(ray.at(np.concatenate([axis.neighbours(fmt, marks, [1]), *spans])))
        on_rays = np.concatenate([self._anchor[None], *parts])
        on_rays = on_rays[np.isfinite(on_rays).all(axis=1)]
        seeds = np.concatenate([on_rays, self._crossed(on_rays), self._from_constants(where)])
        inside = rays.satisfying(where, fmt.round(self._args.project(seeds)))
        if not len(inside):
            return []
        # Points between two that lie in the range leave the rays, and mostly lie in it too.
        a, b = (inside[self._draw.randint(len(inside), size=_IN_A_RANGE // 2)] for _ in range(2))
        share = self._draw.uniform(0, 1, a.shape)
        between = self._args.project(a * share + b * (1 - share))
        return [inside[:: len(inside) * 2 // _IN_A_RANGE + 1], between]

    def _crossed(self, points: Floats) -> Floats:
        """Each argument from a ray of its own, for a range that bounds several."""
        rows = np.tile(self._anchor, (2 * _IN_A_RANGE, 1))
        for columns in self._args.columns.values():
            moved = points[(points[:, columns] != self._anchor[columns]).any(axis=1), columns]
            if len(moved):
                rows[:, columns] = moved[self._draw.randint(len(moved), size=len(rows))]
        return rows

    def _from_constants(self, where: Node) -> Floats:
        """Entries at and between the numbers that the range names, which finds a box."""
        named = [
            abs(self._fmt.round_exact(n.payload)) for n in g.walk([where]) if n.op == "constant"
        ]
        marks = np.unique([0, *(size for size in named if np.isfinite(size))])
        ends = np.append(marks, min(2 * marks[-1] + 1, self._fmt.largest))
        program, count = self._program, 8 * _IN_A_RANGE
        # In half of the rows all entries of an argument share a span and a sign.
        spans = self._draw.randint(2 * len(marks), size=(count, program.n))
        for columns in program.args.columns.values():
            spans[::2, columns] = spans[::2, columns.start, None]
        span, negative = np.divmod(spans, 2)
        share = self._draw.uniform(-0.1, 1, spans.shape).clip(0)
        return (ends[span] + share * (ends[span + 1] - ends[span])) * (1 - 2 * negative)
