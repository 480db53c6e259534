"""The four floating-point formats.

Inside the harness a number of any format travels in a float64, which holds it exactly.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradharness.errors import UsageError, choose

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    precision: int  # significant bits, the hidden one included
    min_exponent: int  # of the smallest normal number
    max_exponent: int

    @property
    def eps(self) -> float:
        return 2.0 ** (1 - self.precision)

    @property
    def smallest(self) -> float:
        return 2.0 ** (self.min_exponent + 1 - self.precision)

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def largest(self) -> float:
        return (2 - self.eps) * 2.0**self.max_exponent

    @property
    def numpy(self) -> Any:
        if self.name != "bfloat16":
            return getattr(np, self.name)
        import ml_dtypes  # slow to import, and only this format needs it

        return ml_dtypes.bfloat16

    def ulp(self, x: ArrayLike) -> Floats:
        """The spacing of this format's numbers at x, as if its exponent had no upper limit."""
        size = np.fmin(np.fmax(np.abs(x), self.smallest_normal), np.finfo(np.float64).max)
        binade = (np.asarray(size, np.float64).view(np.int64) & (0x7FF << 52)).view(np.float64)
        return binade * self.eps

    def round(self, x: ArrayLike) -> Floats:
        """To nearest, ties to even, in one step. A cast to bfloat16 would round twice."""
        values = np.asarray(x, np.float64)
        if self.bits == 64:
            return values
        spacing = self.ulp(values)
        with np.errstate(all="ignore"):
            rounded = np.rint(values / spacing) * spacing
        return np.where(np.abs(rounded) > self.largest, np.copysign(np.inf, values), rounded)

    def round_exact(self, x: Fraction) -> float:
        """The nearest number of this format to a rational."""
        if x == 0:
            return 0.0
        size = abs(x)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        spacing = Fraction(2) ** (max(exponent, self.min_exponent) + 1 - self.precision)
        nearest = round(size / spacing) * spacing
        result = math.inf if nearest > self.largest else float(nearest)
        return -result if x < 0 else result

    def cast(self, x: ArrayLike) -> NDArray[Any]:
        """An array of this format's own numpy dtype."""
        with np.errstate(all="ignore"):
            return self.round(x).astype(self.numpy)

    def flush(self, x: Floats) -> Floats:
        """Subnormals become zeros of the same sign."""
        return np.where(np.abs(x) < self.smallest_normal, np.copysign(0.0, x), x)

    def rank(self, x: ArrayLike) -> NDArray[np.int64]:
        """Each number's place in order: +0 is 0, -0 is -1, and neighbours differ by 1."""
        pattern = self.cast(x).view(f"int{self.bits}").astype(np.int64)
        return np.where(pattern < 0, -1 - (pattern & (2 ** (self.bits - 1) - 1)), pattern)

    def unrank(self, rank: ArrayLike) -> Floats:
        """The inverse of `rank`. Places past either end give an infinity."""
        places = np.asarray(rank, np.int64)
        size = np.minimum(np.where(places < 0, -1 - places, places), self.rank(np.inf))
        values = widen(size.astype(f"int{self.bits}").view(self.numpy))
        return np.where(places < 0, -values, values)

    def step(self, x: ArrayLike, count: ArrayLike) -> Floats:
        """The number `count` places above x."""
        return self.unrank(self.rank(x) + np.asarray(count, np.int64))

    def parse(self, text: str) -> float:
        """A number as people type it, rounded once to this format."""
        plain = text.strip().lower().replace("−", "-")
        try:
            rough = _read_float(plain)
            if rough == 0 or not math.isfinite(rough):
                return rough
            return math.copysign(self.round_exact(_read_exactly(plain)), rough)
        except ValueError:
            raise UsageError(
                f"{text[:60]!r} is not a number (write it like -0.5, 1e-45, -inf or 0x1p-149)"
            ) from None

    def short(self, x: float) -> str:
        """The fewest digits that read back as x in this format."""
        if self.bits == 64 or not math.isfinite(x):
            return repr(float(x)).removesuffix(".0")
        candidates = np.array([float(f"{x:.{digits}g}") for digits in range(1, 10)] + [x])
        best = candidates[np.argmax(self.round(candidates) == self.round(x))]
        return repr(float(best)).removesuffix(".0")


_HEX = re.compile(r"[+-]?0x([0-9a-f]*)\.?([0-9a-f]*)(?:p([+-]?\d+))?")


def _read_float(text: str) -> float:
    try:
        return float.fromhex(text) if "0x" in text else float(text)
    except OverflowError:
        return -math.inf if text.startswith("-") else math.inf


def _read_exactly(text: str) -> Fraction:
    if parts := _HEX.fullmatch(text):
        whole, fraction, power = parts.groups()
        return int(whole + fraction, 16) * Fraction(2) ** (int(power or 0) - 4 * len(fraction))
    return Fraction(text)


def widen(array: NDArray[Any]) -> Floats:
    """An array of any format as float64, which loses nothing."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64, copy=False)


FORMATS = {
    "float16": Format("float16", 16, 11, -14, 15),
    "bfloat16": Format("bfloat16", 16, 8, -126, 127),
    "float32": Format("float32", 32, 24, -126, 127),
    "float64": Format("float64", 64, 53, -1022, 1023),
}


def format_named(name: str) -> Format:
    return FORMATS[choose("dtype", name, FORMATS)]
