"""The bands of size that name regions. Baselines store these names."""

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format

BANDS = ("0", "subnormal", "tiny", "small", "medium", "large", "huge", "inf")
TINY, HUGE = 1e-6, 1e6


def band_of(fmt: Format, sizes: Floats) -> NDArray[np.intp]:
    """Indices into BANDS."""
    normal, above_huge = min(fmt.smallest_normal, TINY), np.nextafter(HUGE, np.inf)
    limits = [fmt.smallest, normal, TINY, 1e-2, 1e2, above_huge, np.inf]
    bands = np.searchsorted(limits, sizes, side="right")
    return np.where((sizes > 0) & (sizes < fmt.smallest_normal), 1, bands)
