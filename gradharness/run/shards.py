"""Splitting the planned cells among the jobs of a CI matrix."""

from collections.abc import Iterable

from gradharness.results.model import CellKey, grouped


def shard_of(keys: Iterable[CellKey], index: int, count: int) -> set[CellKey]:
    """Part `index`, from 1, of `count`. It depends on the keys alone, so machines agree on it."""
    keys = sorted(keys)
    # The cells of one op and dtype share their truth, so they stay together.
    groups: list[list[CellKey]] = []
    for turn, of_op in enumerate(grouped(keys, lambda key: key.op).values()):
        own = list(grouped(of_op, lambda key: key.dtype).values())
        # Or one shard of four would get every float64, the dearest.
        groups += own[turn % len(own) :] + own[: turn % len(own)]
    if len(groups) < count:
        groups = [[key] for key in keys]
    return {key for group in groups[index - 1 :: count] for key in group}
