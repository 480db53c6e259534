"""One real number."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.spaces import axis, rows
from gradharness.exact.spaces.space import Coverage, Shape, Space
from gradharness.floats import Floats, Format

if TYPE_CHECKING:
    from gradharness.exact.spaces.strategies import Numbers, Rows

ANCHORS = (2.0, -0.75)


@dataclass(frozen=True)
class Number(Space):
    shape: Shape = ()

    entrywise = True

    def grid(self, fmt: Format, coverage: Coverage) -> Floats:
        """Beside arrays. Where all arguments are numbers, the program's own landmarks lead."""
        everyday = rows.angles(fmt) if coverage.has_angles else rows.sweep(-8, 8, 1)
        sizes = np.concatenate([rows.ladder(fmt), everyday])[:: coverage.stride]
        return axis.signed([0, 1, np.inf, *sizes])[:, None]

    def strategy(self, numbers: "Numbers") -> "Rows":
        return numbers.anywhere.map(np.atleast_1d)

    def anchor(self, stream: int) -> Floats:
        return np.array(ANCHORS[:1])

    def is_marked(self, fmt: Format, rows: Floats) -> NDArray[np.bool_]:
        return np.signbit(rows[:, 0])

    def region(self, band: str, marked: bool) -> str:
        return f"-{band}" if marked else f"+{band}"
