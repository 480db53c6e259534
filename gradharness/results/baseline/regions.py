"""The regions of a fault as one word, such as `+-tiny|+-subnormal;eps=0.001;eps=1e-07`.

Places are joined by `|`, and `+-` stands for both signs. Each `;` starts a set of parameters.
"""

import itertools
from collections.abc import Iterable
from functools import cache

_BOTH_SIGNS = "+-"


def write_regions(regions: Iterable[str]) -> str:
    parts = [region.split(";") for region in regions]
    settings = sorted({",".join(params) for _, *params in parts if params})
    return ";".join(["|".join(_with_signs_folded({place for place, *_ in parts})), *settings])


@cache
def read_regions(text: str) -> tuple[str, ...]:
    """For each set of parameters, each place as it is written, with + before -."""
    places, *settings = text.split(";")
    endings = [";" + setting.replace(",", ";") for setting in settings] or [""]
    return tuple(
        ",".join(bands) + ending
        for ending in endings
        for place in places.split("|")
        for bands in itertools.product(*map(_each_sign, place.split(",")))
    )


def _each_sign(band: str) -> list[str]:
    unsigned = band.removeprefix(_BOTH_SIGNS)
    return [band] if unsigned == band else ["+" + unsigned, "-" + unsigned]


def _with_signs_folded(places: set[str]) -> list[str]:
    rows = {tuple(place.split(",")) for place in places}
    for position in range(max(map(len, rows))):
        for row in sorted(row for row in rows if position < len(row) and row[position][:1] == "+"):
            start, band, end = row[:position], row[position][1:], row[position + 1 :]
            if (negative := (*start, "-" + band, *end)) in rows:
                rows = rows - {row, negative} | {(*start, _BOTH_SIGNS + band, *end)}
    return sorted(map(",".join, rows))
