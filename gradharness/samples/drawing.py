"""Random bytes to points near a spec's edges.

Hypothesis's own floats seldom come near an edge other than 0, and it has no bfloat16. So it draws
bytes, which are mapped here to bit patterns. Zero bytes give 0, and smaller bytes give simpler
numbers, which is what lets it shrink.
"""

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.samples import axis
from gradharness.samples.landmarks import find_landmarks
from gradharness.spec.problem import Problem

BYTES_PER_NUMBER = 12


class Decoder:
    def __init__(self, problem: Problem, fmt: Format) -> None:
        self._problem, self._fmt = problem, fmt
        edges, others = [np.array([0.0, 1.0, -1.0])], [axis.signed(axis.thresholds(fmt))]
        for column in () if problem.has_vectors else range(problem.n):
            marks = find_landmarks(problem, fmt, [2.0] * problem.n, column)
            edges += [marks.edges, marks.roots]
            others.append(marks.thresholds)
        self._edges = np.concatenate(edges)
        self._thresholds = np.concatenate([*others, axis.signed(axis.extremes(fmt))])

    def points(self, data: bytes) -> Floats:
        """Finite points of shape (p, n), from BYTES_PER_NUMBER bytes for each number."""
        fmt, n = self._fmt, self._problem.n
        raw = np.frombuffer(data, np.uint8).reshape(-1, n, BYTES_PER_NUMBER)
        kind, choice, spread, flags = (raw[..., i].astype(np.int64) for i in range(4))
        noise = np.ascontiguousarray(raw[..., 4:]).view(">u8")[..., 0].astype(np.uint64)
        sign = 1 - 2 * (flags & 1)
        offset = sign * _top_bits(noise, spread * (fmt.precision + 1) // 256)
        fraction = _top_bits(noise, 52) / 2.0**52
        candidates = [
            fmt.step(self._edges[choice % len(self._edges)], offset),
            sign * np.ldexp(1 + fraction, (choice % 12) * (1 - (flags & 2))),
            fmt.step(
                self._thresholds[(choice + 256 * (flags >> 1)) % len(self._thresholds)], offset
            ),
            sign * fmt.unrank(_top_bits(noise, fmt.bits - 1)),
        ]
        points = fmt.round(np.choose(kind // 64, candidates).clip(-fmt.largest, fmt.largest))
        with np.errstate(all="ignore"):
            for column in range(1, n):
                # Half of the later numbers tie with an earlier one, or share its size.
                earlier = points[np.arange(len(points)), choice[:, column] % column]
                near = fmt.step(earlier * sign[:, column], offset[:, column] % 5 - 2)
                options = [
                    points[:, column],
                    points[:, column],
                    earlier * 2 * fraction[:, column],
                    near,
                ]
                related = np.choose(flags[:, column] >> 6, options)
                points[:, column] = fmt.round(related.clip(-fmt.largest, fmt.largest))
        return self._normalised(points)

    def _normalised(self, points: Floats) -> Floats:
        for name in self._problem.spec.unit:
            block = points[:, self._problem.columns[name]]
            block[(block == 0).all(axis=1), -1] = 1
            block /= np.abs(block).max(axis=1, keepdims=True)
            block /= np.sqrt((block**2).sum(axis=1, keepdims=True))
        return self._fmt.round(points)


def _top_bits(noise: NDArray[np.uint64], count: NDArray[np.int64] | int) -> NDArray[np.int64]:
    return (noise >> np.uint64(1) >> np.asarray(63 - count).astype(np.uint64)).astype(np.int64)
