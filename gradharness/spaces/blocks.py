"""The blocks of a value, a Jacobian or a Hessian. The numbers of one block share a size."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gradharness.spaces.arguments import Arguments
from gradharness.spaces.space import Space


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
