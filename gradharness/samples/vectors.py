"""The grid for ops of vectors, which may have numbers among their arguments too."""

import itertools
from collections.abc import Iterator

import numpy as np

from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format
from gradharness.samples import axis, rays, shapes
from gradharness.samples.rays import Ray
from gradharness.samples.shapes import Shapes
from gradharness.spec.problem import MAX_LENGTH_FOR_HESSIAN, Problem

_FULL_LENGTH = 3  # the other lengths of a spec get fewer sizes
_ANCHORS = (2.0, -0.75)  # a number, while another argument is swept
_MAX_AXES = 4
_MAX_PAIRS = 3
_IN_A_RANGE = 160  # about so many points are spread over a range that the user names


def with_vectors(problem: Problem, fmt: Format, where: Node | None) -> Floats:
    builder = _Builder(problem, fmt)
    parts = [*builder.each_alone(), *builder.together(), *builder.landmarks()]
    if where is not None:
        parts += builder.within(where)
    return np.concatenate(parts)


def _stride(problem: Problem) -> int:
    """The truth costs more with every entry, and each length repeats much of the others."""
    if problem.length is not None and problem.length > MAX_LENGTH_FOR_HESSIAN:
        return 6
    return 1 if problem.length in (None, _FULL_LENGTH) or len(problem.spec.lengths) == 1 else 2


class _Builder:
    def __init__(self, problem: Problem, fmt: Format) -> None:
        self._problem, self._fmt, self._stride = problem, fmt, _stride(problem)
        self._lengths = {name: shape[0] for name, shape in problem.shapes.items() if shape}
        self._periodic = rays.periodic(problem)
        self._draw = np.random.RandomState(problem.n)
        self._anchor = np.full(problem.n, _ANCHORS[0])
        for place, (name, length) in enumerate(self._lengths.items()):
            entries = np.roll(np.resize([1.0, -2.0, 0.5, 1.5, -0.25], length + place), -place)
            self._anchor[problem.columns[name]] = entries[:length]

    def _rows(self, blocks: dict[str, Floats]) -> Floats:
        """With the other arguments at the anchor."""
        problem = self._problem
        rows = np.tile(self._anchor, (len(next(iter(blocks.values()))), 1))
        for name, block in blocks.items():
            rows[:, problem.columns[name]] = block.reshape(len(rows), -1)
        for name in problem.spec.unit:
            rows[:, problem.columns[name]] = shapes.on_unit_sphere(rows[:, problem.columns[name]])
        return rows

    def each_alone(self) -> Iterator[Floats]:
        problem, fmt = self._problem, self._fmt
        # With several vectors, most of the points go to how they lie to each other.
        stride = self._stride * (1 if len(self._lengths) == 1 else 4 * len(self._lengths))
        numbers = [name for name in problem.shapes if name not in self._lengths]
        for place, (name, length) in enumerate(self._lengths.items()):
            if name in problem.spec.unit:
                block = Shapes(fmt, length, min(stride, 2), place).unit()
            elif self._periodic:
                block = Shapes(fmt, length, min(stride, 2), place).single(has_angles=True)
            else:
                block = Shapes(fmt, length, stride, place).single(has_angles=False)
            beside = {other: np.resize(_ANCHORS, len(block)) for other in numbers}
            yield self._rows({name: block} | beside)
        everyday = shapes.angles(fmt) if self._periodic else shapes.sweep(-8, 8, 1)
        for name in numbers:
            sizes = np.concatenate([shapes.ladder(fmt), everyday])[:: self._stride]
            values = axis.signed([0, 1, np.inf, *sizes])
            yield self._rows({name: values})
            zeros = {other: np.zeros((6, length)) for other, length in self._lengths.items()}
            yield self._rows({name: axis.signed([0, 1, 0.3])} | zeros)

    def together(self) -> Iterator[Floats]:
        problem, lengths = self._problem, self._lengths
        alike = [(a, b) for a, b in itertools.combinations(lengths, 2) if lengths[a] == lengths[b]]
        for place, (a, b) in enumerate(alike[:_MAX_PAIRS]):
            pairs = Shapes(self._fmt, lengths[a], self._stride, place).pairs()
            first, second = np.hsplit(pairs[np.isfinite(pairs).all(axis=1)], 2)
            yield self._rows({a: first, b: second})
        if len(problem.shapes) > (2 if alike else 1):
            sizes = np.concatenate([[0], shapes.ladder(self._fmt), shapes.sweep(-4, 4, 2)])
            sizes = sizes[:: self._stride, None]
            yield self._rows(
                problem.split(sizes * self._draw.uniform(-1, 1, (len(sizes), problem.n)))
            )

    def _rays(self, every_axis: bool) -> Iterator[Ray]:
        """For each argument from 0, a unit vector from its last axis, and a pair from equality."""
        problem = self._problem
        for name, columns in problem.columns.items():
            length = columns.stop - columns.start
            axes = np.eye(length)[: _MAX_AXES if every_axis else 1]
            directions = [axes[0], -axes[-1]]
            if length > 1:
                directions.append(shapes.on_unit_sphere(self._draw.uniform(-1, 1, length)))
            if every_axis and length > 1:
                directions += [*axes[1:], *-axes[:-1], np.ones(length), -np.ones(length)]
            starts = [np.eye(length)[-1] * (name in problem.spec.unit)]
            earlier = list(self._lengths)[: list(problem.columns).index(name)]
            partners = [other for other in earlier if self._lengths[other] == length]
            if name in self._lengths and partners:
                starts.append(self._anchor[problem.columns[partners[0]]])
            for start, direction in itertools.product(starts, directions):
                origin, whole = self._anchor.copy(), np.zeros(problem.n)
                origin[columns], whole[columns] = start, direction
                yield Ray(problem, self._fmt, origin, whole)

    def landmarks(self) -> Iterator[Floats]:
        """Guards and other edges at some length, and each quarter, half and whole turn."""
        problem, fmt = self._problem, self._fmt
        conditions = [problem.domain, *(edge.at for edge in problem.edges)]
        tested = rays.tested(conditions + problem.formulas.nodes(0))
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
        inside = rays.satisfying(where, fmt.round(self._rows(self._problem.split(seeds))))
        if not len(inside):
            return []
        # Points between two that lie in the range leave the rays, and mostly lie in it too.
        a, b = (inside[self._draw.randint(len(inside), size=_IN_A_RANGE // 2)] for _ in range(2))
        share = self._draw.uniform(0, 1, a.shape)
        between = self._rows(self._problem.split(a * share + b * (1 - share)))
        return [inside[:: len(inside) * 2 // _IN_A_RANGE + 1], between]

    def _crossed(self, points: Floats) -> Floats:
        """Each argument from a ray of its own, for a range that bounds several."""
        rows = np.tile(self._anchor, (2 * _IN_A_RANGE, 1))
        for columns in self._problem.columns.values():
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
        problem, count = self._problem, 8 * _IN_A_RANGE
        # In half of the rows all entries of an argument share a span and a sign.
        spans = self._draw.randint(2 * len(marks), size=(count, problem.n))
        for columns in problem.columns.values():
            spans[::2, columns] = spans[::2, columns.start, None]
        span, negative = np.divmod(spans, 2)
        share = self._draw.uniform(-0.1, 1, spans.shape).clip(0)
        return (ends[span] + share * (ends[span + 1] - ends[span])) * (1 - 2 * negative)
