"""The plain differences that confirm a finding. Scripts quote this, so it uses numpy alone."""

from collections.abc import Callable
from typing import Any

import numpy as np


def one_sided(values: Callable[..., Any], arrays: Any, directions: Any, weights: Any) -> Any:
    """The slopes of the weighted results from below and from above. NaN if one does not settle."""

    def slope(step: float) -> Any:
        moved = [x if d is None else x + step * d for x, d in zip(arrays, directions, strict=True)]
        try:
            triples = zip(values(moved), values(arrays), weights, strict=True)
            return sum((w * (y - y0))[(y != y0) & (w != 0)].sum() for y, y0, w in triples) / step
        except (RuntimeError, ValueError):  # beyond the domain
            return np.nan

    def settled(side: int) -> Any:
        far, near = slope(side * 2**-17), slope(side * 2**-21)
        return near if abs(far - near) <= 0.01 * abs(near) + 1e-4 else np.nan

    with np.errstate(all="ignore"):
        return float(settled(-1)), float(settled(1))
