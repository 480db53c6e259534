"""How large a fault is on the grid, and when a change of that is more than noise."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from gradharness.results.model import Finding


class Size(NamedTuple):
    width: int  # how many points of the grid
    depth: float | None = None  # the mean of log10(error in ULP) over them
    deepest: float = 0  # the greatest of those logarithms; a baseline does not keep it

    @property
    def digits(self) -> float:
        """How many are lost over all its points."""
        return self.width * (self.depth or 0)


def size_of(findings: Iterable[Finding]) -> Size:
    return total(
        Size(f.width or 0, None if f.depth is None else float(f.depth), float(f.deepest or 0))
        for f in findings
    )


def deepest_of(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda finding: float(finding.deepest or -1))


def total(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    width, has_depth = sum(s.width for s in sizes), any(s.depth is not None for s in sizes)
    depth = sum(s.digits for s in sizes) / width if width and has_depth else None
    return Size(width, depth, max((s.deepest for s in sizes), default=0))


def widening(old: Size, new: Size) -> str | None:
    if new.width - old.width > noise(old):
        return f"wider: {new.width:,} points of the grid, from {old.width:,}"
    return None


def deepening(old: Size, new: Size) -> str | None:
    if old.depth is None or new.depth is None:
        return None
    # Points that join are a matter of width, and one of them may have hundreds of wrong digits.
    of_new_points = max(new.width - old.width, 0) * max(old.deepest, new.deepest)
    # The mean alone would rise when shallow points are mended.
    lost = min((new.depth - old.depth) * new.width, new.digits - old.digits - of_new_points)
    if lost > noise(old):
        return f"deeper: its typical error has {new.depth:.1f} digits in ULP, from {old.depth:.1f}"
    return None


def noise(size: Size) -> float:
    """Another processor rounds otherwise, which moves each point by chance.

    Over n points that adds up to about sqrt(n), in points and in digits alike.
    """
    return max(2 * math.sqrt(size.width), 1)
