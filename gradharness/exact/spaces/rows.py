"""Vectors, pairs of vectors and points of a sphere that depend on the format alone."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gradharness.exact.spaces import axis
from gradharness.floats import Floats, Format

# Shares of the exponent range at which a square, a cube or a fourth power has left it.
_DOWN = (0.8, 0.58, 0.52, 0.4, 0.27)
_UP = (0.27, 0.4, 0.52, 0.78)


def _decade(size: float, power: float = 1) -> float:
    return float(f"1e{round(math.log10(size) * power)}")


def ladder(fmt: Format) -> Floats:
    """About two dozen sizes, ascending, from the smallest number to the largest."""
    sizes = [fmt.smallest, fmt.smallest_normal / 3, fmt.smallest_normal * 1.5, fmt.largest]
    sizes += [_decade(fmt.smallest_normal, share) for share in _DOWN]
    sizes += [_decade(fmt.largest, share) for share in _UP]
    sizes += [fmt.eps / 3, 1e-5, 1e-3, 0.1, 1, 3, 30, 100, 1000, 1e5, _decade(100 / fmt.eps)]
    return np.unique(fmt.round(np.clip(sizes, fmt.smallest, fmt.largest)))


def sweep(low: int, high: int, per_octave: float) -> Floats:
    """Sizes with full mantissas, from 2**low to 2**high."""
    count = round((high - low) * per_octave)
    octave, within = np.divmod(low + (np.arange(count) + axis.scatter(count)) / per_octave, 1)
    return np.ldexp(1 + within, octave.astype(int))


def angles(fmt: Format) -> Floats:
    """Up to 8. Libraries switch to a series at some root of eps, so the sweep is densest there."""
    root = -fmt.precision // 2
    return np.concatenate([sweep(2 * root - 2, root - 2, 0.5), sweep(root - 2, 3, 3)])


def on_unit_sphere(vectors: Floats) -> Floats:
    """A zero vector becomes the last axis, which as a quaternion is the identity."""
    vectors = np.where(vectors.any(axis=-1, keepdims=True), vectors, np.eye(vectors.shape[-1])[-1])
    vectors = vectors / np.abs(vectors).max(axis=-1, keepdims=True)
    return vectors / np.sqrt((vectors**2).sum(axis=-1, keepdims=True))


class VectorRows:
    """Rows of one length. A `stride` keeps every so-many-th size, but every kind of row."""

    def __init__(self, fmt: Format, length: int, stride: int = 1, stream: int = 0) -> None:
        self._fmt, self._n, self._stride = fmt, length, stride
        # The legacy generator's stream is frozen, so the grid is the same under every numpy.
        self._draw = np.random.RandomState(100 * stream + length)
        self._turn = length // 2 + stream
        self._ladder = ladder(fmt)
        self._ones, self._first = np.ones(length), np.eye(length)[0]
        self.plain = np.resize([3.0, 4.0, 0.0, -12.0], length)
        self.counting = np.arange(1.0, length + 1)

    def some(self, sizes: ArrayLike, sparser: int = 1) -> Floats:
        """As a column. Each call starts one further on, so that together they leave no gap."""
        self._turn += 1
        column, step = np.reshape(sizes, (-1, 1)), self._stride * sparser
        return column[self._turn % min(step, len(column)) :: step]

    def general(self, sizes: Floats) -> Floats:
        """In general position, with the largest entry of each size."""
        rows = self._draw.uniform(-1, 1, (len(sizes), self._n))
        return sizes * (rows / np.abs(rows).max(axis=1, keepdims=True))

    def single(self, has_angles: bool) -> Floats:
        spread = [self.general(self.some(self._ladder))]
        if has_angles:
            turns = self.some(angles(self._fmt))
            spread.append(turns * on_unit_sphere(self.general(np.ones_like(turns))))
            spread.append(_shuffled(self.some(angles(self._fmt), 4) * self._first))
            kinds = [self._aligned(2), self._mixed(2)]
        else:
            spread.append(self.general(self.some(sweep(-12, 10, 1))))
            kinds = [self._aligned(1), self._mixed(1), self._ties(), self._zeros(), self._masked()]
        return np.concatenate([self._simplest(), *spread, *kinds])

    def _simplest(self) -> Floats:
        zeros = [0 * self._ones, -0.0 * self._ones]
        return np.array([*zeros, self._first, self._ones, self.plain, self.counting])

    def _aligned(self, sparser: int) -> Floats:
        """One-hot, and with equal entries."""
        ends = self._ladder[[0, -1], None]
        one_hot = np.concatenate([ends, self.some(self._ladder)]) * self._first + 0.0
        one_hot[2::3] = _shuffled(0.0 - one_hot[2::3])
        equal = [sign * self.some(self._ladder, sparser) * self._ones for sign in (1, -1)]
        return np.concatenate([one_hot, ends * self._ones, *equal])

    def _mixed(self, sparser: int) -> Floats:
        first, sizes = self._first == 1, self._ladder
        one_apart = np.where(first, self.some(sizes, sparser), 1.0)
        # Partial products and sums leave the range although the whole does not.
        balanced = self.some(sizes[3:-1], 2 * sparser)
        balanced = np.where(self.counting > (self._n + 1) // 2, 1 / balanced, balanced)
        widest = np.where(first, sizes[-1], -sizes[-1])
        any_sizes = self._draw.choice(sizes, (len(self.some(sizes, 2 * sparser)), self._n))
        scattered = any_sizes * self.general(np.ones((len(any_sizes), 1)))
        return np.concatenate([one_apart, balanced, [widest], scattered])

    def _ties(self) -> Floats:
        """Two leading entries that are equal, opposite or neighbours, and nearly equal rows."""
        fmt, rows = self._fmt, []
        for sign, steps in ((1, 0), (-1, 0), (1, 1)):
            sizes = np.concatenate([[[2.0]], self.some(self._ladder[:-1], 6)])
            tied = np.where(self.counting > 2, self.general(sizes) / 2, sizes)
            tied[:, -1 if self._n < 2 else 1] = sign * fmt.step(sizes[:, 0], steps)
            rows.append(_shuffled(tied))
        centres = self.some(self._ladder[:-1], 4)
        rows.append(fmt.step(centres, self._draw.randint(3, size=(len(centres), self._n))))
        offsets = self.some([10, -100, 1000, -1e4, fmt.eps**-0.5, -0.1 / fmt.eps])
        return np.concatenate([*rows, offsets + self.general(np.ones_like(offsets))])

    def _zeros(self) -> Floats:
        rows = []
        for count in range(1, min(self._n, 4)):
            others = [self.counting[None], self.general(self.some(self._ladder, 3 * count))]
            rows.append(_shuffled(np.where(self.counting <= count, 0.0, np.concatenate(others))))
        return np.concatenate([np.empty((0, self._n)), *rows])

    def _masked(self) -> Floats:
        """The grid keeps these only as masks, or where the program states a limit."""
        others = np.concatenate([[self.counting], self.general(self.some(self._ladder, 6))])
        first = self._first == 1
        one = _shuffled(np.where(first, -np.inf, others))
        rest = [np.where(first, 1.0, -np.inf), np.where(first, np.inf, 1.0), -np.inf * self._ones]
        return np.concatenate([one, rest, [np.where(first, -np.inf, 1.0)]])

    def unit(self) -> Floats:
        """Around both ends of the last axis, and around the equator between them."""
        fmt, n = self._fmt, self._n
        last = np.eye(n)[-1]
        small = np.concatenate([self._ladder[self._ladder < fmt.eps], angles(fmt) / 2])
        rows: list[ArrayLike] = [np.eye(n), 0.0 - np.eye(n)]
        rows.append([self._ones, self.plain, self.counting])
        for rise, run in ((self.some(small), 1.0), (1.0, self.some(small, 2))):
            signs = np.resize([1.0, -1.0, 1.0], (max(np.size(rise), np.size(run)), 1))
            sideways = self.general(np.ones_like(signs))
            sideways[::4] = self._first
            rows.append(np.where(last == 1, signs * run, sideways * rise))
        equator = self.general(np.ones((4, 1)))
        rows.append(np.where(last == 1, [[0.0], [-0.0], [0.0], [-0.0]], equator))
        return on_unit_sphere(np.concatenate([*rows, self.general(self.some(np.ones(12)))]))

    def pairs(self) -> Floats:
        """Two vectors side by side in each row."""
        zero, plain = 0 * self._ones, self.plain
        rows: list[ArrayLike] = []
        rows.append([np.hstack([zero, zero]), np.hstack([zero, plain]), np.hstack([plain, zero])])
        rows.append([np.hstack([plain, factor * plain]) for factor in (1, -1, 2, -3)])
        rows.append([np.hstack([self._first, np.roll(self._first, 1)])])
        alike = self.some(np.concatenate([self._ladder, sweep(-6, 6, 1)]))
        rows.append(np.hstack([self.general(alike), self.general(alike)]))
        unlike = self.some(self._ladder, 2)
        rows.append(np.hstack([self.general(unlike), self.general(unlike[::-1])]))
        return np.concatenate([*rows, self._parallel(), self._turned()])

    def _parallel(self) -> Floats:
        """Equal, opposite and multiples: exactly, and to within a few ULP."""
        fmt, rows = self._fmt, []
        for factor, reach in ((1, 0), (-1, 0), (0.75, 0), (1, 2), (-1, 2), (3, 1)):
            sizes = np.concatenate([[[1.7]], self.some(self._ladder, 6)])
            a = fmt.round(self.general(sizes))
            if factor == 0.75:  # with bits to spare, so that the multiple is exact
                a = np.trunc(a / fmt.ulp(a) / 4) * 4 * fmt.ulp(a)
            steps = self._draw.randint(-reach, reach + 1, a.shape)
            steps[:, 0] = reach
            rows.append(np.hstack([a, fmt.step(factor * a, steps)]))
        return np.concatenate(rows)

    def _turned(self) -> Floats:
        """At small angles from parallel and from opposite."""
        rows = []
        for sign in (1, -1):
            turns = self.some(sweep(2 - self._fmt.precision, 0, 12 / self._fmt.precision))
            a = self.general(np.full_like(turns, 1.3))
            rows.append(np.hstack([a, sign * a + self.general(turns)]))
        # Only beside an axis can an angle be far below eps.
        turns = self.some(self._ladder[self._ladder < 1], 2)
        a = np.resize([1.0, 1 / self._fmt.eps], turns.shape) * self._first
        return np.concatenate([*rows, np.hstack([a, a + turns * np.roll(self._first, 1)])])


def _shuffled(rows: Floats) -> Floats:
    """Each row rolled one place further, so that no position is special."""
    return np.array([np.roll(row, index) for index, row in enumerate(rows)]).reshape(rows.shape)
