"""Inputs as bit patterns. Within one sign, consecutive patterns are consecutive sizes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format, widen


class Span(NamedTuple):
    """The patterns from `start` up to, but without, `stop`."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def meet(self, other: "Span") -> "Span":
        start = max(self.start, other.start)
        return Span(start, max(start, min(self.stop, other.stop)))

    def cut(self, size: int) -> Iterator["Span"]:
        """At the multiples of `size`."""
        for start in range(self.start // size * size, self.stop, size):
            yield self.meet(Span(start, start + size))


def inputs_of(fmt: Format, span: Span) -> NDArray[Any]:
    """In the format's own dtype."""
    return (_counting(fmt.bits, span.size) + span.start).view(fmt.numpy)


@lru_cache(maxsize=2)
def _counting(bits: int, size: int) -> NDArray[Any]:
    """Adding to this is quicker than counting again."""
    return np.arange(size, dtype=f"uint{bits}")


def value_of(fmt: Format, patterns: Any) -> Floats:
    return widen(np.asarray(patterns).astype(f"uint{fmt.bits}").view(fmt.numpy))


def pattern_of(fmt: Format, x: float) -> int:
    return int(fmt.cast(x).view(f"uint{fmt.bits}"))


def binade_size(fmt: Format) -> int:
    return 1 << (fmt.precision - 1)


def spans_between(fmt: Format, lo: float, hi: float) -> list[Span]:
    """The closed range, in which -0 comes before +0."""
    first, last, sign = int(fmt.rank(lo)), int(fmt.rank(hi)), 1 << (fmt.bits - 1)
    positive = Span(max(first, 0), last + 1)
    negative = Span(sign + max(-1 - last, 0), sign - first)
    return [span for span in (positive, negative) if span.size > 0]


def count_nans(fmt: Format) -> int:
    return 2 * (binade_size(fmt) - 1)
