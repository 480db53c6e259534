"""Hypothesis strategies for numbers and rows of numbers, from which each space builds its own.

Hypothesis's own floats seldom come near an edge other than 0, and it has no bfloat16. A number here
is a decimal, or so many ULPs from a landmark. Either takes three choices, so the shrinker can
trade one for the other, and it ends at few digits and a size near 1.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gradharness.exact.spaces import axis
from gradharness.floats import Floats, Format

Rows = st.SearchStrategy[Floats]

# Hypothesis makes some 20,000 choices a second, so further entries are derived from these.
_MOST_DRAWN_ENTRIES = 9
_ORDINARY_DECADES = 3

SEEDS = st.integers(0, 2**32 - 1)


def _nearest_first(low: int, high: int) -> st.SearchStrategy[int]:
    """Evenly spread, where `st.integers` favours small numbers."""
    return st.sampled_from(sorted(range(low, high + 1), key=lambda k: (abs(k), k < 0)))


def with_neighbours(fmt: Format, rows: Floats, count: int, seed: int) -> Floats:
    """The rows, then others from one ULP to a binade away, `count` in all. Seed 0 gives copies."""
    centres = np.resize(rows, (count, *rows.shape[1:]))
    random = np.random.default_rng(seed)
    reach = 2 ** random.uniform(0, fmt.precision - 1, (count, *(1,) * (rows.ndim - 1)))
    steps = np.rint(reach * random.uniform(-1, 1, centres.shape)) if seed else 0 * centres
    steps[: len(rows)] = 0
    return fmt.step(centres, steps).clip(-fmt.largest, fmt.largest)


class Numbers:
    """Finite numbers of one format, which crowd around a program's edges and thresholds."""

    def __init__(self, fmt: Format, edges: Floats, thresholds: Floats) -> None:
        self.fmt = fmt
        lowest, highest = (math.floor(math.log10(x)) for x in (fmt.smallest, fmt.largest))
        self.ordinary = self._decimals(-_ORDINARY_DECADES, _ORDINARY_DECADES - 1)
        self.anywhere = st.one_of(
            self.ordinary,
            self._near(edges),
            self._decimals(lowest, highest),
            self._near(thresholds),
        )

    def combined(self, function: Callable[..., Any], *parts: st.SearchStrategy[Any]) -> Any:
        """A function of some draws, rounded to the format and kept finite."""

        def combine(drawn: tuple[Any, ...]) -> Floats:
            with np.errstate(all="ignore"):
                return self.fmt.round(
                    np.clip(function(*drawn), -self.fmt.largest, self.fmt.largest)
                )

        return st.tuples(*parts).map(combine)

    def rows(self, size: int, entries: st.SearchStrategy[float]) -> Rows:
        drawn = st.tuples(*[entries] * min(size, _MOST_DRAWN_ENTRIES)).map(np.array)
        if size <= _MOST_DRAWN_ENTRIES:
            return drawn
        return self.combined(
            lambda row, seed: with_neighbours(self.fmt, row, size, seed), drawn, SEEDS
        )

    def scaled(self, rows: Rows) -> Rows:
        """Times a number of any size."""
        return self.combined(np.multiply, rows, self.anywhere)

    def nudged(self, rows: Rows) -> Rows:
        """With one entry moved by up to 4 ULP."""

        def nudge(row: Floats, entry: int, steps: int) -> Floats:
            return self.fmt.step(row, steps * (np.arange(len(row)) == entry % len(row)))

        return self.combined(nudge, rows, st.integers(0, 63), _nearest_first(-4, 4))

    def _decimals(self, lowest: int, highest: int) -> st.SearchStrategy[float]:
        def number(first: int, exponent: int, rest: int) -> float:
            # Reversed, the digits of an integer of any size are evenly spread.
            return float(f"{first}.{str(rest)[::-1]}e{exponent}")

        rest = st.integers(0, 10 ** math.ceil(self.fmt.precision * math.log10(2)))
        return self.combined(number, _nearest_first(-9, 9), _nearest_first(lowest, highest), rest)

    def _near(self, landmarks: Floats) -> st.SearchStrategy[float]:
        simplest_first = landmarks[np.argsort(axis.complexity(self.fmt, landmarks[:, None]))]
        distances = np.rint(2 ** np.linspace(0, self.fmt.precision - 1, 48)).astype(np.int64)
        return self.combined(
            lambda landmark, distance, side: self.fmt.step(landmark, side * distance),
            st.sampled_from(simplest_first.tolist()),
            st.sampled_from([0, 0, 0, 0, *distances.tolist()]),
            st.sampled_from([1, -1]),
        )
