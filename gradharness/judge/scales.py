"""The sizes that errors are measured against, where entries do not stand alone."""

import numpy as np

from gradharness.exact.spaces.arguments import Arguments, blocks_of
from gradharness.exact.spaces.space import Space
from gradharness.exact.truth import Claim, Truth
from gradharness.floats import Floats
from gradharness.judge.rule import Mask

_LARGEST = np.finfo(np.float64).max


def error_scales(
    args: Arguments, result: Space, order: int, truth: Truth, numbers: Floats
) -> Floats | None:
    """For each number, the largest of its block; NaN where it is measured against itself."""
    if result.size == len(result.members) and (order == 0 or args.entrywise):
        return None
    sizes = np.where(truth.claims <= Claim.SET, np.abs(numbers), 0)
    if order == 0:  # the infinity of a pole or a mask is no size; any other has merely overflowed
        sizes[np.isinf(sizes) & (truth.locations[:, None] > 0)] = 0
    sizes = np.nan_to_num(sizes, posinf=_LARGEST)
    scales = np.full(numbers.shape, np.nan)
    for block in blocks_of(args, result, order):
        if not block.stands_alone:
            own = sizes[:, *block.slices]
            scales[:, *block.slices] = own.max(axis=tuple(range(1, own.ndim)), keepdims=True)
    return scales


def is_beside_overflow(scale: Floats, got: Floats, numbers: Floats) -> Mask:
    """Finite numbers beside one that overflows float64. Any error may be small next to that."""
    return (scale == _LARGEST) & np.isfinite(got) & np.isfinite(numbers)


def is_ill_conditioned(
    scale: Floats, usual: Floats, got: Floats, low: Floats, high: Floats
) -> Mask:
    """The finite entries of Hessians that 2 ULP change by far more than any size of theirs.

    That happens beside the tip of a cone, where no sampled envelope bounds them.
    """
    with np.errstate(all="ignore"):
        wide = np.isfinite(high - low) & (high - low > np.maximum(scale, 4 * usual)) & (scale > 0)
    return wide.any(axis=(1, 2, 3), keepdims=True) & np.isfinite(got)
