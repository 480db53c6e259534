"""The named regions into which findings are grouped. Baselines store these names."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.spec.problem import Problem

BANDS = ("0", "subnormal", "tiny", "small", "medium", "large", "huge", "inf")
# With several arguments the bands multiply, so fewer are told apart.
_COARSE = np.array([0, 2, 2, 4, 4, 4, 6, 7])
_TINY, _HUGE = 1e-6, 1e6
_MARKED = len(BANDS)  # added to the band of a negative number, or of a vector of mixed sizes


def band_of(fmt: Format, sizes: Floats) -> NDArray[np.intp]:
    """Indices into BANDS."""
    limits = [fmt.smallest, 0, _TINY, 1e-2, 1e2, np.nextafter(_HUGE, np.inf), np.inf]
    limits[1] = min(fmt.smallest_normal, _TINY)
    bands = np.searchsorted(limits, sizes, side="right")
    return np.where((sizes > 0) & (sizes < fmt.smallest_normal), 1, bands)


def region_codes(
    problem: Problem, fmt: Format, points: Floats, places: NDArray[np.intp]
) -> NDArray[np.int64]:
    """One integer for each region; negative at a place, such as an edge."""
    codes = np.zeros(len(points), np.int64)
    for name, columns in problem.columns.items():
        sizes = np.abs(points[:, columns])
        bands = band_of(fmt, sizes.max(axis=1))
        if problem.shapes[name]:
            marked = ((sizes > 0) & (sizes < _TINY)).any(axis=1) & (bands > BANDS.index("tiny"))
        else:
            marked = np.signbit(points[:, columns.start])
        if len(problem.shapes) > 1:
            bands = _COARSE[bands]
            marked &= bands > 0
        codes = codes * 2 * _MARKED + bands + marked * _MARKED
    return np.where(places > 0, -places, codes)


def region_name(problem: Problem, code: int, places: Sequence[str | None]) -> str:
    """`+tiny`, `-huge,+medium`, `medium.mixed` or `edge:tie`, then any parameters after `;`."""
    if code < 0:
        name = str(places[-code])
    else:
        parts = []
        for shape in reversed(problem.shapes.values()):
            code, digit = divmod(code, 2 * _MARKED)
            marked, band = digit >= _MARKED, BANDS[digit % _MARKED]
            if shape:
                parts.append(band + ".mixed" * marked)
            elif band == "0" and len(problem.shapes) > 1:
                parts.append(band)
            else:
                parts.append("+-"[marked] + band)
        name = ",".join(reversed(parts))
    params = [f"{key}={repr(float(x)).removesuffix('.0')}" for key, x in problem.params.items()]
    return ";".join([name, *params])
