"""The kinds of claim that the oracle makes about a number."""

from dataclasses import dataclass
from enum import IntEnum

from gradharness.expr.graph import Node
from gradharness.floats import Floats, Format


class Claim(IntEnum):
    """A Hessian entry takes the larger claim of its row and its column."""

    SMOOTH = 0  # there is one right number, which may overflow
    SET = 1  # a canonical number, and a set of admissible ones: a kink or a jump
    INFINITE_SLOPE = 2
    UNDEFINED = 3
    POLE = 4
    NO_HESSIAN = 5
    OUTSIDE = 6
    UNSPECIFIED = 7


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
class Allowance:
    """The admissible gradients by some columns, jointly."""

    columns: tuple[int, ...]
    corners: Floats | None = None  # shape (corners, m * columns)
    convex: bool = True  # False if only the corners themselves are admissible
    constraint: Node | None = None  # over a point followed by a gradient


@dataclass(frozen=True)
class Accuracy:
    """A number is settled once it is right to `bits` bits, or to within 2**floor."""

    bits: int
    floor: int

    @classmethod
    def of(cls, fmt: Format) -> "Accuracy":
        return cls(fmt.precision + 24, fmt.min_exponent - fmt.precision - 12)


FINEST = Accuracy(80, -1100)
