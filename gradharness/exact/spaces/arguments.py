"""A program's arguments. A point is their n entries, one argument after another."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.spaces.space import Space
from gradharness.floats import Floats


class Arguments:
    def __init__(self, spaces: Mapping[str, Space]) -> None:
        self.spaces = dict(spaces)
        ends = [0, *itertools.accumulate(space.size for space in spaces.values())]
        self.columns = dict(zip(spaces, map(slice, ends, ends[1:]), strict=True))
        self.n = ends[-1]
        self.entrywise = all(space.entrywise for space in spaces.values())
        self.curved = any(space.curved for space in spaces.values())

    def split(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Points of shape (..., n) as one array for each argument."""
        return {
            name: points[..., self.columns[name]].reshape(points.shape[:-1] + space.shape)
            for name, space in self.spaces.items()
        }

    def project(self, points: Floats) -> Floats:
        """With each argument moved onto its space."""
        parts = [s.project(points[..., self.columns[name]]) for name, s in self.spaces.items()]
        return np.concatenate(parts, axis=-1)

    def along_tangents(
        self, points: Floats, derivatives: Floats, gradients: Floats | None = None
    ) -> Floats:
        """Gradients, or Hessians with their gradients, less what leads off a curved space."""
        with np.errstate(all="ignore"):
            for name, columns in self.columns.items():
                rows = points[:, columns]
                derivatives = self.spaces[name].along_tangents(
                    rows, derivatives, columns, gradients
                )
        return derivatives


class Block(NamedTuple):
    """One member of the result, differentiated by one argument for each order."""

    names: tuple[str, ...]  # those arguments
    slices: tuple[slice, ...]  # into shape (m, n, ...)
    stands_alone: bool  # it is one number


def blocks_of(args: Arguments, result: Space, order: int) -> Iterator[Block]:
    ends = [0, *itertools.accumulate(member.size for member in result.members)]
    for rows in map(slice, ends, ends[1:]):
        for names in itertools.product(args.spaces, repeat=order):
            alone = rows.stop - rows.start == 1 and all(args.spaces[n].entrywise for n in names)
            yield Block(names, (rows, *(args.columns[name] for name in names)), alone)
