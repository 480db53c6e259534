"""What the oracle tells the judge."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats

# The locations of a point, beside `edge:NAME`, and None on a smooth piece.
OUTSIDE = "outside"
UNDECIDED = "undecided"


class Claim(IntEnum):
    """A Hessian entry takes the larger claim of its row and its column."""

    SMOOTH = 0  # there is one right number, which may overflow
    SET = 1  # a canonical number, and a set of admissible ones: a kink or a jump
    INFINITE_SLOPE = 2
    UNDEFINED = 3
    POLE = 4
    NO_HESSIAN = 5
    OUTSIDE = 6
    FINITE_VALUE = 7  # the derivative is undecided, but that of a finite value
    UNSPECIFIED = 8


@dataclass(frozen=True)
class Truth:
    """For p points. `numbers` and `claims` have shape (p, m), (p, m, n) or (p, m, n, n)."""

    numbers: Floats  # in float64, such that rounding them to the dtype rounds only once
    claims: NDArray[np.uint8]
    locations: NDArray[np.intp]  # into `Oracle.locations`; 0 on a smooth piece
    zero_sign: Floats  # the sign that a zero value must have, or 0
    either_sign: NDArray[np.bool_]
