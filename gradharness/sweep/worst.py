"""The worst ULP error so far."""

from dataclasses import dataclass

import numpy as np

from gradharness.floats import Floats
from gradharness.judge.rule import Indices, Mask
from gradharness.sweep.bounds import Range

# A truth can lie all but halfway between two numbers at millions of inputs, as x/2 does among the
# subnormals. mpmath settles only so many of them in a chunk; the rest stay open by one ULP.
_TIES_TO_SETTLE = 256


@dataclass
class WorstError:
    ulps: float = -1.0
    pattern: int = 0
    at_most: float = -1.0  # among the inputs left open
    ties: int = 0

    def offer(self, patterns: Indices, ulps: Floats) -> None:
        """Exact errors. Those that are not finite do not count."""
        ulps = np.where(np.isfinite(ulps), ulps, -1)
        if len(ulps) and ulps[index := ulps.argmax()] > self.ulps:
            self.ulps, self.pattern = float(ulps[index]), int(patterns[index])

    def consider(self, patterns: Indices, ulps: Range) -> Mask:
        """Errors known to within a range. Gives those that mpmath must settle."""
        self.offer(patterns, np.where(ulps.low == ulps.high, ulps.low, -1))
        doubtful = (ulps.high > self.ulps) & (ulps.high >= ulps.low.max(initial=-1))
        ties = np.flatnonzero(doubtful & (ulps.high - ulps.low <= 1))
        ties = ties[np.argsort(-ulps.high[ties], kind="stable")]
        left = ties[max(1, min(_TIES_TO_SETTLE - self.ties, _TIES_TO_SETTLE // 8)) :]
        self.ties += len(ties) - len(left)
        self.at_most = max(self.at_most, float(ulps.high[left].max(initial=-1)))
        doubtful[left] = False
        return doubtful
