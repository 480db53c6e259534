"""The rule for whole arrays. Its constants were set on correct code alone."""

from dataclasses import dataclass

import numpy as np

from gradharness.floats import FORMATS, Format
from gradharness.realsize.numbers import Array, Arrays, chunks, typical, wide

# In eps: how far the inputs are moved, and the error that passes whatever that does to the truth.
_ROUNDINGS, _ROUNDINGS_OF_A_HALF = 64.0, 1.0
SPREADS = 4.0  # times the truth's change under that move, or times a plain computation's error
LARGEST_SHARE = 0.01  # of the gradient's size, that rounding may take
_JUMP = 0.1  # a change of this share of an entry is no rounding, but a kink or a jump


def is_half(fmt: Format) -> bool:
    return fmt.bits == 16


def rounding_of(fmt: Format) -> float:
    return fmt.eps * (_ROUNDINGS_OF_A_HALF if is_half(fmt) else _ROUNDINGS)


def imprecise_share(fmt: Format, example: Format | None = None) -> float:
    """An error of under half the digits is `imprecise`, as it is for small functions.

    Code that is written for float32 may hold constants of no more digits than that has.
    """
    share = fmt.eps**0.5 if not is_half(fmt) else 4 * fmt.eps
    is_widened = example is not None and example.bits < 64
    return max(share, SPREADS * rounding_of(FORMATS["float32"]) if is_widened else 0.0)


def is_close(got: Array, truth: Array, share: float, nan_is_nan: bool = False) -> bool:
    """Within this share of each entry's size and of a typical one's."""
    if got.size != truth.size:
        return False
    size = typical(truth)
    for x, y in chunks(got, truth):
        is_near = np.abs(x - y) < share * (np.abs(y) + size)
        if not is_near.all() and not np.array_equal(x[~is_near], y[~is_near], nan_is_nan):
            return False
    return True


def sizes_of(truth: Array) -> Array:
    return np.nan_to_num(np.abs(wide(truth)), posinf=0) + typical(truth)


@dataclass(frozen=True)
class Spread:
    """The truth at inputs that rounding might have given."""

    middle: Array
    reach: Array  # how far from the middle an answer may lie; NaN where nobody knows
    has_jump: bool  # whether a kink, a jump or the domain's end lies among those inputs

    @classmethod
    def of(cls, samples: list[Array], share: float, by: Array | None = None) -> "Spread":
        """`by` is the input, if this is its gradient."""
        count = sum(np.isfinite(x).astype(np.int8) for x in samples)
        middle = sum(np.where(np.isfinite(x), wide(x), 0) for x in samples) / count
        change = np.zeros(samples[0].shape)
        for sample in samples:
            change = np.fmax(change, np.nan_to_num(np.abs(wide(sample) - middle), posinf=0))
        sizes = sizes_of(middle)
        jumps = change > max(_JUMP, 8 * share) * sizes
        usual = change.mean(where=~jumps) if not jumps.all() else 0.0
        if jumps.any() and by is not None:
            # Any of many tied entries may take the gradient, and a few samples pick out only some.
            change = np.where(_is_repeated(by), change.max(), change)
        reach = SPREADS * (change + usual) + share * sizes
        is_partial = bool(np.any(count < len(samples)))
        return cls(middle, np.where(count > 0, reach, np.nan), bool(jumps.any()) or is_partial)


def _is_repeated(array: Array) -> Array:
    _, places, counts = np.unique(np.abs(wide(array)), return_inverse=True, return_counts=True)
    return (counts[places] > 1).reshape(array.shape)


def are_alike(first: Arrays, second: Arrays, share: float) -> bool:
    """As a whole, so that a few entries which rounding moved far do not count."""
    pairs = [*zip(first.values(), second.values(), strict=False)]
    if len(first) != len(second) or any(x.size != y.size for x, y in pairs):
        return False
    for x, y in pairs:
        gaps = sizes = 0.0
        for ours, theirs in chunks(x, y):
            is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            gaps += np.square(np.abs(ours - theirs)).sum(where=~is_same)
            sizes += np.square(np.abs(theirs)).sum(where=np.isfinite(theirs))
        if not gaps <= share**2 * (sizes + share**2):
            return False
    return True
