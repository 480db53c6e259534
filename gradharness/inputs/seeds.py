"""Derivatives under signed seeds. A rule must be linear in its cotangent or tangent."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gradharness.backends.base import Backend, Call
from gradharness.backends.running import Array
from gradharness.floats import Format, widen

# Powers of two, so that a linear rule gives the same digits under each and rounding plays no part.
# The first shows a seed that is ignored, or whose sign or size is lost. The others show one that is
# clipped on one side or rounded.
_SEEDS = (-4.0, 0.25, 2.0)


def seeds_for(kind: str, mode: str) -> tuple[float, ...]:
    """Beside the seed 1. For a catalogue's ops, `scaled` tries the positive ones."""
    if mode not in ("reverse", "forward", "second"):
        return ()
    return _SEEDS if kind == "user" and mode != "second" else _SEEDS[:1]


def takes_seeds(backend: Backend, mode: str) -> bool:
    return backend.takes_cotangents if mode == "reverse" else backend.takes_tangents


def with_seed(call: Call, seed: float) -> Call:
    return replace(call, cotangent=seed) if call.mode == "reverse" else replace(call, tangent=seed)


def strays(fmt: Format, plain: Array, seeded: Array, factor: float) -> NDArray[np.intp]:
    """The points whose answer is not the factor times the plain one.

    Overflow and underflow are no lack of linearity: they are for the mode `scaled` to judge.
    """
    with np.errstate(all="ignore"):
        is_equal = (seeded == plain * plain.dtype.type(factor)) | ~np.isfinite(plain)
        unequal = np.flatnonzero(~is_equal.reshape(len(plain), -1).all(axis=1))
        if not len(unequal):
            return unequal
        owed, got = (widen(x[unequal]).reshape(len(unequal), -1) for x in (plain, seeded))
        # Under a small seed a factor of the answer may underflow, and not only the answer.
        underflow = fmt.smallest_normal ** (1 if abs(factor) > 1 else 0.5)
        slack = fmt.eps**0.5 * np.abs(owed) + underflow
        is_off = np.isfinite(owed) & ~(np.abs(got / factor - owed) <= slack)
    may_have_overflowed = (np.isfinite(owed) & ~np.isfinite(got)).any(axis=1) & (abs(factor) > 1)
    return unequal[is_off.any(axis=1) & ~may_have_overflowed]
