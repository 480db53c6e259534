"""The point of least norm in the convex hull of a few corners."""

import numpy as np

from gradharness.floats import Floats


def least_norm(corners: Floats) -> Floats:
    """Wolfe's method: walk between affine hulls of the corners that carry weight."""
    size = np.abs(corners).max()
    if size == 0 or len(corners) == 1:
        return corners[0]
    scaled = corners / size
    active = [int(np.argmin((scaled**2).sum(axis=1)))]
    weights = np.ones(1)
    for _ in range(4 * len(corners) + 8):
        point = weights @ scaled[active]
        entering = int(np.argmin(scaled @ point))
        if entering in active or scaled[entering] @ point >= point @ point * (1 - 1e-14):
            break
        active, weights = _descend(scaled, [*active, entering], np.append(weights, 0.0))
    point = weights @ corners[active]
    noise = 1e-14 * (weights @ np.abs(corners[active]))
    return np.where(np.abs(point) <= noise, 0.0, point)


def _descend(corners: Floats, active: list[int], weights: Floats) -> tuple[list[int], Floats]:
    while True:
        first, others = corners[active[0]], corners[active[1:]]
        shares = np.linalg.lstsq((others - first).T, -first, rcond=None)[0]
        best = np.concatenate([[1 - shares.sum()], shares])
        if (best >= 0).all():
            return active, best
        with np.errstate(all="ignore"):
            room = np.where(best < 0, weights / (weights - best), np.inf)
        leaving = int(np.argmin(room))
        weights = np.delete(weights + room[leaving] * (best - weights), leaving)
        active = active[:leaving] + active[leaving + 1 :]
