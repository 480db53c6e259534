"""The sizes that errors are measured against, where entries do not stand alone."""

import numpy as np

from gradharness.exact.spaces.arguments import Arguments, blocks_of
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import Claim, Truth
from gradharness.floats import Floats
from gradharness.judge.rule import Mask

_SPREADS = 4
_LARGEST = np.finfo(np.float64).max


def largest_in_blocks(
    args: Arguments, result: Space, order: int, truth: Truth, numbers: Floats
) -> Floats | None:
    """For each number, the largest of its block; NaN where it is measured against itself."""
    if result.size == len(result.members) and (order == 0 or args.entrywise):
        return None
    sizes = np.where(truth.claims <= Claim.SET, np.abs(numbers), 0)
    if order == 0:  # the infinity of a pole or a mask is no size; any other has merely overflowed
        sizes[np.isinf(sizes) & (truth.locations[:, None] > 0)] = 0
    sizes = np.nan_to_num(sizes, posinf=_LARGEST)
    found = np.full(numbers.shape, np.nan)
    for block in blocks_of(args, result, order):
        if not block.stands_alone:
            own = sizes[:, *block.slices]
            found[:, *block.slices] = own.max(axis=tuple(range(1, own.ndim)), keepdims=True)
    return found


def is_beside_overflow(largest: Floats, got: Floats, numbers: Floats) -> Mask:
    """Finite numbers beside one that overflows float64. Any error may be small next to that."""
    return (largest == _LARGEST) & np.isfinite(got) & np.isfinite(numbers)


def is_ill_conditioned(
    scale: Floats, got: Floats, truth: Floats, low: Floats, high: Floats
) -> Mask:
    """The numbers whose truths within 2 ULP spread wider than their scale, and may explain them.

    Those truths are only sampled, so an answer may lie a few spreads beyond them. Beside a pole,
    where they spread wider than the truth itself, it may lie anywhere.
    """
    axes = tuple(range(1, got.ndim))
    with np.errstate(all="ignore"):
        spread = np.where((high - low > scale) & np.isfinite(high - low), high - low, 0)
        size = np.fmax(np.abs(truth), _SPREADS * scale).max(axis=axes, keepdims=True)
        is_unbounded = spread.max(axis=axes, keepdims=True) > size
        return np.asarray(is_unbounded | (np.abs(got - truth) < _SPREADS * spread))
