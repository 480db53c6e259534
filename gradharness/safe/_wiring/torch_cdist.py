"""Distances by a matrix product, and from their differences for the few pairs that are near."""

from collections.abc import Callable
from functools import partial, wraps

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gradharness.safe._wiring.compositions import MOST_DIFFERENCES, has_plain_sizes
from gradharness.safe._wiring.torch_arrays import TORCH
from gradharness.safe._wiring.torch_autograd import is_watched
from gradharness.safe._wiring.torch_reading import can_read

Op = Callable[[Tensor, Tensor], Tensor]

_FEW_ROWS = 25  # for which torch takes differences too
_NEAR = 2.0**-8  # of the squares of the lengths; below that the product has lost three digits


def quickened(by_differences: Op, distance: Op) -> Op:
    @wraps(by_differences)
    def cdist(a: Tensor, b: Tensor) -> Tensor:
        is_plain = has_plain_sizes(a, b) and a.dtype == b.dtype and a.is_floating_point()
        if not is_plain or min(a.dim(), b.dim()) < 2 or a.shape[-1] != b.shape[-1]:
            return by_differences(a, b)
        if max(a.shape[-2], b.shape[-2]) > _FEW_ROWS and a.numel() and b.numel():
            with TORCH.precisely():
                if a.itemsize < 8 and (is_watched() or torch.compiler.is_dynamo_compiling()):
                    return _in_float64(a, b)
                if can_read(a, b) and not is_watched():
                    (x, y), dtype = TORCH.working(a, b)
                    if (result := _repaired(x, y, distance)) is not None:
                        return result.to(dtype)
        return by_differences(a, b)

    return cdist


def _squares(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Of the distances, and the sums of those of the lengths."""
    sums = (a * a).sum(-1)[..., :, None] + (b * b).sum(-1)[..., None, :]
    return torch.add(sums, a @ b.mT, alpha=-2), sums.detach()


def _in_float64(a: Tensor, b: Tensor) -> Tensor:
    """It needs no look at the numbers: no square leaves its range, and few digits are lost."""
    squares, sums = _squares(a.double(), b.double())
    is_zero = squares <= 2.0**-50 * sums
    return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0).to(a.dtype)


def _repaired(a: Tensor, b: Tensor, distance: Op, origin: Tensor | None = None) -> Tensor | None:
    """None if a square leaves the range."""
    info = torch.finfo(a.dtype)
    squares, sums = _squares(a, b) if origin is None else _squares(a - origin, b - origin)
    if not sums.amax().item() < info.max**0.5:
        return None
    is_near = squares.detach() <= sums.mul_(_NEAR).add_(info.tiny**0.5)
    pairs = is_near.nonzero()
    if not len(pairs):
        return squares.sqrt().clone()  # the root is saved, and a caller may write to the result
    if len(pairs) > is_near.numel() / 2 and origin is None:  # the points lie far from the origin
        return _repaired(a, b, distance, b.detach().mean(-2, keepdim=True))
    batch, size = is_near.shape[:-2], max(MOST_DIFFERENCES // a.shape[-1], 1)
    a, b = (x.expand(*batch, -1, -1) for x in (a, b))
    far = squares.masked_fill(is_near, 1).sqrt()
    if len(pairs) <= size and torch.equal(*_rows(a.detach(), b.detach(), pairs)):
        return far.masked_fill(is_near, 0)
    run = partial(_of_pairs, distance)
    run = partial(checkpoint, run, use_reentrant=False) if len(pairs) > size else run
    near = torch.cat([run(a, b, block) for block in pairs.split(size)])
    return far.index_put(pairs.unbind(1), near)


def _rows(a: Tensor, b: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    *batch, first, second = pairs.unbind(1)
    return a[(*batch, first)], b[(*batch, second)]


def _of_pairs(distance: Op, a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
    return distance(*_rows(a, b, pairs))
