"""What every space answers. The defaults suit any array of unconstrained entries."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.expr.graph import Node
from gradharness.exact.spaces.rows import VectorRows
from gradharness.floats import Floats, Format

if TYPE_CHECKING:  # Hypothesis is slow to import, and a warm run does not need it
    from gradharness.exact.spaces.strategies import Numbers, Rows

Shape = tuple[int, ...]


class Coverage(NamedTuple):
    """How a program wants one argument's grid."""

    stride: int  # keep every so-many-th size
    stream: int  # tells the arguments' pseudo-random entries apart
    has_angles: bool  # the program takes a sine or a cosine


@dataclass(frozen=True)
class Space:
    """Its elements travel flattened, as the rows of an array."""

    shape: Shape

    # Whether each entry stands alone, with a size and edges of its own. If not, errors are
    # measured against the largest entry, and edges are sought along rays.
    entrywise: ClassVar[bool] = False
    # Whether it is a surface among the arrays of its shape, off which implementations may differ.
    curved: ClassVar[bool] = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def max_order(self) -> int:
        """How often a program is differentiated by it. A Hessian costs the square of the size."""
        return 2

    # Samples

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        raise NotImplementedError(f"{type(self).__name__} cannot be an argument")

    def strategy(self, numbers: "Numbers") -> "Rows":
        """Ordinary entries, the same at any size, entries of any sizes, and nearly equal ones."""
        ordinary = numbers.rows(self.size, numbers.ordinary)
        equal = numbers.anywhere.map(lambda x: np.full(self.size, x))
        mixed = numbers.rows(self.size, numbers.anywhere)
        return ordinary | numbers.scaled(ordinary) | mixed | numbers.nudged(equal)

    def pairs(self, fmt: Format, coverage: Coverage) -> Floats:
        """Two elements side by side in each row: equal, opposite, parallel, and nearly so."""
        return VectorRows(fmt, self.size, coverage.stride, coverage.stream).pairs()

    def anchor(self, stream: int) -> Floats:
        """An ordinary element, at which it is held while another argument moves."""
        entries = np.resize([1.0, -2.0, 0.5, 1.5, -0.25], self.size + stream)
        return np.roll(entries, -stream)[: self.size]

    def project(self, rows: Floats) -> Floats:
        """The nearest elements. That of zero is where rays start."""
        return rows

    def why_outside(self, row: Floats, fmt: Format) -> str | None:
        """Why numbers that a user typed are no element of it, even to rounding."""
        return None

    # The verdict

    def along_tangents(
        self, rows: Floats, derivatives: Floats, columns: slice, gradients: Floats | None
    ) -> Floats:
        """Derivatives by all arguments, with only the tangent directions left in its own columns.

        Hessians come with their gradients.
        """
        return derivatives

    @property
    def members(self) -> tuple["Space", ...]:
        """The parts of a result that each have a size of their own, in order."""
        return (self,)

    @property
    def either_sign(self) -> Node | None:
        """The condition under which a result and its negative mean the same."""
        return None

    # Regions

    def is_marked(self, fmt: Format, rows: Floats) -> NDArray[np.bool_]:
        """What parts the elements of one band of size in two: here, a tiny entry among larger."""
        sizes = np.abs(rows)
        is_larger = band_of(fmt, sizes.max(axis=1)) > BANDS.index("tiny")
        return ((sizes > 0) & (sizes < TINY)).any(axis=1) & is_larger

    def region(self, band: str, marked: bool) -> str:
        return f"{band}.mixed" if marked else band


BANDS = ("0", "subnormal", "tiny", "small", "medium", "large", "huge", "inf")
TINY, HUGE = 1e-6, 1e6


def band_of(fmt: Format, sizes: Floats) -> NDArray[np.intp]:
    """Indices into BANDS."""
    normal, above_huge = min(fmt.smallest_normal, TINY), np.nextafter(HUGE, np.inf)
    limits = [fmt.smallest, normal, TINY, 1e-2, 1e2, above_huge, np.inf]
    bands = np.searchsorted(limits, sizes, side="right")
    return np.where((sizes > 0) & (sizes < fmt.smallest_normal), 1, bands)
