"""Cotangents other than 1: how ways name them, and the range that each leaves to a derivative."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gradharness.floats import Floats, Format


def cotangents(fmt: Format) -> dict[str, float]:
    """By the first word of their ways. Powers of two, halfway to each end of the format."""
    huge = 2.0 ** ((fmt.max_exponent + 1) // 2)
    return {"tiny-cotangent": 1 / huge, "huge-cotangent": huge}


def split_way(way: str, fmt: Format) -> tuple[float, str]:
    """The cotangent that a way ran with, and the backend's own name for the way."""
    first, _, rest = way.partition(" ")
    return (cotangents(fmt)[first], rest) if first in cotangents(fmt) else (1.0, way)


def seeded_way(way: str, mode: str, seed: float) -> str:
    """The name of a way in `reverse`, `forward` or `second` under a signed seed."""
    return f"{'cotangent' if mode == 'reverse' else 'tangent'}={seed:g} {way}"


def split_seeded_way(way: str) -> tuple[float, str]:
    """The seed, and the backend's own name for the way."""
    found = re.fullmatch(r"(?:co)?tangent=(-?[0-9]+(?:\.[0-9]+)?) (.*)", way)
    return (float(found[1]), found[2]) if found else (1.0, way)


@dataclass(frozen=True)
class _Narrowed(Format):
    def round(self, x: ArrayLike) -> Floats:
        """Unlike float64's own, this one has a range to enforce."""
        values, spacing = np.asarray(x, np.float64), self.ulp(x)
        with np.errstate(all="ignore"):
            rounded = np.rint(values / spacing) * spacing
        return np.where(np.abs(rounded) > self.largest, np.copysign(np.inf, values), rounded)


def range_under(fmt: Format, cotangent: float, may_exceed: bool = True) -> Format:
    """The format of derivatives whose product with the cotangent is a number of `fmt`.

    A derivative below the smallest number of `fmt` counts as 0 under any cotangent.
    """
    shift = -int(np.log2(cotangent))
    highest = np.finfo(np.float64).maxexp - 1 if may_exceed else fmt.max_exponent
    ends = fmt.min_exponent + max(shift, 0), min(fmt.max_exponent + shift, highest)
    return _Narrowed(fmt.name, fmt.bits, fmt.precision, *ends)
