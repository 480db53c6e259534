"""What an edge lets the oracle claim, and how accurate a claim must be."""

import math
from dataclasses import dataclass

import numpy as np

from gradharness.exact.truth import Claim
from gradharness.floats import Floats, Format

CLAIM_OF_KIND = {
    "removable": Claim.SMOOTH,
    "at_infinity": Claim.SMOOTH,
    "kink": Claim.SET,
    "jump": Claim.SET,
    "infinite_slope": Claim.INFINITE_SLOPE,
    "undefined": Claim.UNDEFINED,
    "pole": Claim.POLE,
}


@dataclass(frozen=True)
class Accuracy:
    """A number is settled once it is right to `bits` bits, or to within 2**floor."""

    bits: int
    floor: int

    @classmethod
    def of(cls, fmt: Format) -> "Accuracy":
        return cls(fmt.precision + 24, fmt.min_exponent - fmt.precision - 12)

    def beside(self, numbers: Floats) -> "Accuracy":
        """For numbers whose errors are measured against the largest of these."""
        largest = np.abs(numbers[np.isfinite(numbers)]).max(initial=0)
        floor = math.frexp(largest)[1] - self.bits if largest else self.floor
        return Accuracy(self.bits, max(self.floor, floor))


FINEST = Accuracy(80, -1100)
