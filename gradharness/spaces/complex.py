"""A complex number, as its real and its imaginary part."""

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.spaces.rows import VectorRows, ladder, sweep
from gradharness.spaces.space import Coverage
from gradharness.spaces.vector import Vector


class Complex(Vector):
    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        """Those of a vector; both sides of each axis, where cuts lie; and the unit circle."""
        source = VectorRows(fmt, 2, coverage.stride, coverage.stream)
        sizes = source.some(np.append(ladder(fmt), 1), 2)
        offsets = np.concatenate([[[0]], source.some(ladder(fmt)[:12], 2)])
        pairs = [np.hstack([sizes, 0 * sizes]), np.hstack([2 + 0 * offsets, offsets])]
        pairs.append(np.array([[0, 0], [1, 0], [np.inf, 0], [np.inf, 1]]))
        first = np.concatenate(pairs)
        signs = ([1, 1], [-1, 1], [1, -1], [-1, -1])
        mirrored = [rows * sign for rows in (first, first[:, ::-1]) for sign in signs]
        angles = source.some(sweep(-fmt.precision // 2, 2, 1))
        circle = np.hstack([np.cos(angles), np.sin(angles)])
        return np.concatenate([source.single(has_angles=False), *mirrored, circle])

    def pairs(self, fmt: Format, coverage: Coverage) -> Floats:
        """Also 0 and both sides of the cut, each with the small numbers that an exponent may be."""
        firsts = [(0, 0), (-2, 0.0), (-2, -0.0), (1, 0)]
        seconds = [(0, 0), (0.5, 0), (1, 0), (2, 0), (3, 1), (-1, 0), (0, 1)]
        special = [(*a, *b) for a in firsts for b in seconds]
        return np.concatenate([super().pairs(fmt, coverage), special])
