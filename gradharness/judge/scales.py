"""The sizes that errors are measured against, where entries do not stand alone."""

from collections.abc import Mapping

import numpy as np

from gradharness.floats import Floats
from gradharness.judge.rule import Mask
from gradharness.spaces.arguments import Arguments
from gradharness.spaces.blocks import blocks_of
from gradharness.spaces.space import Space
from gradharness.truth import Claim, Truth

_LARGEST = np.finfo(np.float64).max


def error_scales(
    args: Arguments, result: Space, truths: Mapping[int, Truth], numbers: Floats
) -> Floats | None:
    """For each number, the largest of its block; NaN where it is measured against itself."""
    order = max(truths)
    if result.size == len(result.members) and (order == 0 or args.entrywise):
        return None
    truth = truths[order]
    sizes = np.where(truth.claims <= Claim.SET, np.abs(numbers), 0)
    if order == 0:  # the infinity of a pole or a mask is no size; any other has merely overflowed
        sizes[np.isinf(sizes) & (truth.locations[:, None] > 0)] = 0
    sizes = np.nan_to_num(sizes, posinf=_LARGEST)
    scales = np.full(numbers.shape, np.nan)
    for block in blocks_of(args, result, order):
        if not block.stands_alone:
            own = sizes[:, *block.slices]
            scales[:, *block.slices] = own.max(axis=tuple(range(1, own.ndim)), keepdims=True)
    if order == 2 and not args.entrywise:
        for (rows,) in (block.slices for block in blocks_of(args, result, 0)):
            curvature = _cancelled_curvature(args, *(truths[k].numbers[:, rows] for k in (0, 1)))
            scales[:, rows] = np.where(scales[:, rows] == 0, curvature, scales[:, rows])
    return scales


def _cancelled_curvature(args: Arguments, values: Floats, gradients: Floats) -> Floats:
    """A scale for a Hessian that is exactly zero, as that of |x - y| is: slope² / value.

    A formula that is curved at other lengths reaches that zero by cancelling terms of this size.
    """
    slopes = np.zeros((len(values), 1, args.n))
    for columns in args.columns.values():
        slopes[..., columns] = np.abs(gradients[..., columns]).max(axis=(1, 2), keepdims=True)
    size = np.abs(values).max(axis=1).reshape(-1, 1, 1, 1)
    with np.errstate(all="ignore"):
        scale = slopes[..., None] / size * slopes[..., None, :]
    return np.where(size > 0, np.nan_to_num(scale), 0)


def is_beside_overflow(scale: Floats, got: Floats, numbers: Floats) -> Mask:
    """Finite numbers beside one that overflows float64. Any error may be small next to that."""
    return (scale == _LARGEST) & np.isfinite(got) & np.isfinite(numbers)


def is_ill_conditioned(scale: Floats, got: Floats, low: Floats, high: Floats) -> Mask:
    """The finite entries of Hessians that a move of 2 ULP changes by more than their whole size.

    That happens beside the tip of a cone, where no sampled envelope bounds them.
    """
    with np.errstate(all="ignore"):
        wide = np.isfinite(high - low) & (high - low > scale) & (scale > 0)
    return wide.any(axis=(1, 2, 3), keepdims=True) & np.isfinite(got)
