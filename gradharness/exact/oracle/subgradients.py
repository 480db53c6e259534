"""The subgradients at a derived kink. A cone has endless corners, so they are sought as needed."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gradharness.exact.arithmetic.bounded import NoValue
from gradharness.exact.arithmetic.exact import Point
from gradharness.exact.oracle.convex import least_norm
from gradharness.exact.oracle.limits import directions, limit_along
from gradharness.exact.program.model import Program
from gradharness.floats import Floats

_ROUNDS = 24
_FINEST_TILT = 2.0**-44


@dataclass(frozen=True)
class Subgradients:
    """Of one number of the result, by some columns: the convex hull of the gradient's limits."""

    program: Program
    point: Point
    row: int
    columns: list[int]
    corners: Floats  # the limits that are known already
    tilt: float = 2.0**-20  # takes a direction off any edge along an axis

    def least(self) -> Floats:
        corners = self.corners
        for _ in range(_ROUNDS):
            nearest = least_norm(corners)
            if not nearest.any():
                break
            corner, toward = self._farthest(-nearest), _scaled(-nearest)
            if (corner - nearest) @ toward <= 1e-12 * np.abs(nearest).max():
                break
            corners = np.vstack([corners, corner])
        return least_norm(corners)

    def holds(self, jacobian: Floats, tolerance: float) -> bool:
        """False only if a plane parts its row from every limit that can be found."""
        if self._holds(jacobian, tolerance):
            return True
        # On a cone a limit is off by about the tilt, which a narrow tolerance would see.
        is_narrow = tolerance < 64 * self.tilt
        return is_narrow and replace(self, tilt=_FINEST_TILT)._holds(jacobian, tolerance)

    def _holds(self, jacobian: Floats, tolerance: float) -> bool:
        gradient = jacobian[self.row]
        corners = np.vstack([self.corners, *self._along_ramps(jacobian)])
        slack = tolerance * np.abs(gradient).max()
        if (np.abs(corners / 2 - gradient / 2).max(axis=1) <= slack / 2).any():
            return True
        for _ in range(_ROUNDS):
            # Halved, so that no difference overflows.
            gap = least_norm(corners / 2 - gradient / 2)
            if np.abs(gap).max() <= slack / 2:
                break
            toward = _scaled(-gap)
            found = self._candidates(toward)
            corner = next((x for x in found if (gradient / 2 - x / 2) @ toward <= slack / 2), None)
            if corner is None:
                return False
            corners = np.vstack([corners, corner])
        return True

    def _candidates(self, toward: Floats) -> Iterator[Floats]:
        """Limits that may lie far along a direction, the cheapest first."""
        yield self._farthest(toward)
        yield self._farthest(toward, thorough=True)
        yield from self._between_the_others(toward)

    def _along_ramps(self, jacobian: Floats) -> Iterator[Floats]:
        """Results that are sorted, as eigenvalues are, take the answer's own order along a ramp."""
        ranks = np.arange(1, len(jacobian) + 1) / len(jacobian)
        for ramp in (ranks @ (jacobian / 2), ranks[::-1] @ (jacobian / 2)):
            if np.isfinite(ramp).all() and ramp.any():
                yield self._limit(_scaled(ramp), self.corners[0])

    def _between_the_others(self, toward: Floats) -> Iterator[Floats]:
        """A median moves with some entries only where those lie at one place among the rest."""
        generic = np.array(directions(self.program.n)[2])[self.columns]
        for count in sorted({1, 2, int((toward > 0).sum())} - {0}):
            chosen = np.argsort(-toward)[:count]
            others = np.sort([-4, *np.delete(generic, chosen), 4])
            for low, high in itertools.pairwise(others):
                direction = generic.copy()
                direction[chosen] = np.linspace(low, high, len(chosen) + 2)[1:-1]
                yield self._limit(direction, self.corners[0])

    def _farthest(self, toward: Floats, thorough: bool = False) -> Floats:
        """A convex kink has it along that direction, a concave one opposite; others in between."""
        toward = _scaled(toward)

        def height(direction: Floats) -> float:
            return float(limit(direction) @ toward)

        def limit(direction: Floats) -> Floats:
            if (key := direction.tobytes()) not in known:
                known[key] = self._limit(direction, self.corners[np.argmax(self.corners @ toward)])
            return known[key]

        known: dict[bytes, Floats] = {}
        best = max(toward, -toward, key=height)
        for column in np.flatnonzero(toward) if thorough else ():
            best = max(best, np.where(np.arange(len(best)) == column, -best, best), key=height)
        return limit(best)

    def _limit(self, direction: Floats, otherwise: Floats) -> Floats:
        whole = self.tilt * np.array(directions(self.program.n)[0])
        whole[self.columns] += direction
        try:
            limits = _jacobian_along(self.program, tuple(self.point), tuple(whole.tolist()))
        except NoValue:
            return otherwise
        own = limits.reshape(self.program.shape(1))[self.row, self.columns]
        return own if np.isfinite(own).all() else otherwise


@lru_cache(maxsize=1024)
def _jacobian_along(program: Program, point: Point, direction: tuple[float, ...]) -> Floats:
    """Every row asks for some of the same."""
    return limit_along(program, point, direction, 1)


def _scaled(vector: Floats) -> Floats:
    return vector / np.abs(vector).max()
