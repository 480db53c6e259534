"""The named regions into which findings are grouped. Baselines store these names."""

import re
from collections.abc import Mapping, Sequence
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray

from gradharness.exact.program.model import Program
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.space import BANDS, band_of
from gradharness.floats import Floats, Format

# With several arguments the bands multiply, so fewer are told apart.
_COARSE = np.array([0, 2, 2, 4, 4, 4, 6, 7])
_MARKED = len(BANDS)  # added to the band of an element that its space marks
EXTREME_ZONES = ("tiny", "huge", "apart")


def region_codes(
    args: Arguments, fmt: Format, points: Floats, locations: NDArray[np.intp]
) -> NDArray[np.int64]:
    """One integer for each region; negative at a location, such as an edge."""
    codes = np.zeros(len(points), np.int64)
    for name, space in args.spaces.items():
        rows = points[:, args.columns[name]]
        bands, marked = band_of(fmt, np.abs(rows).max(axis=1)), space.is_marked(fmt, rows)
        if len(args.spaces) > 1:
            bands = _COARSE[bands]
            marked &= bands > 0
        codes = codes * 2 * _MARKED + bands + marked * _MARKED
    return np.where(locations > 0, -locations, codes)


def region_name(program: Program, code: int, locations: Sequence[str | None]) -> str:
    """`+tiny`, `-huge,+medium`, `medium.mixed` or `edge:tie`, then any parameters after `;`."""
    if code < 0:
        name = str(locations[-code])
    else:
        parts = []
        for space in reversed(program.args.spaces.values()):
            code, digit = divmod(code, 2 * _MARKED)
            marked, band = digit >= _MARKED, BANDS[digit % _MARKED]
            is_unsigned = band == "0" and len(program.args.spaces) > 1
            parts.append(band if is_unsigned else space.region(band, marked))
        name = ",".join(reversed(parts))
    return _with_params(name, program.params)


def _with_params(place: str, params: Mapping[str, SupportsFloat]) -> str:
    settings = [f"{key}={repr(float(x)).removesuffix('.0')}" for key, x in params.items()]
    return ";".join([place, *settings])


def with_length(region: str, length: int, params: Mapping[str, float]) -> str:
    """Such as `array:v@ties@n=33;eps=0`."""
    return _with_params(f"{region.partition(';')[0]}@n={length}", params)


def length_in(region: str) -> int | None:
    found = re.search(r"@n=(\d{1,9})(;|$)", region)
    return int(found[1]) if found else None


def zone_of(region: str) -> str:
    """What regions of one cause share: `tiny`, `ordinary`, `huge`, `apart`, or their location."""
    place = region.partition(";")[0]
    bands = {part.lstrip("+-").removesuffix(".mixed") for part in place.split(",")}
    if not bands <= set(BANDS):
        return place
    is_tiny, is_huge = bool(bands & {"subnormal", "tiny"}), bool(bands & {"huge", "inf"})
    if is_tiny and is_huge:
        return "apart"
    return "tiny" if is_tiny else "huge" if is_huge else "ordinary"
