"""A fault's footprint in one cell, as words: POINTS[/DEPTH] [ARGUMENT=SPANS]...

POINTS has a count for each region of its line, joined by `+`. `-` is a region that does not fail
here, and `4x2` stands for `4+4`. A bare number with no sizes is a sum, from an older file.
"""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from gradharness.errors import UsageError
from gradharness.results.growth import Size
from gradharness.results.spans import Span, write_spans
from gradharness.results.worsening import Footprint

_RUN = r"(?:[0-9]{1,12}|-)(?:x[0-9]{1,5})?"
PATTERN = (
    rf"({_RUN}(?: ?\+ ?{_RUN})*)(?: ?/ ?([0-9]{{1,3}}(?:\.[0-9]{{1,9}})?))?((?: \w+ ?= ?\S+)*)"
)


def write_footprint(footprint: Footprint, regions: Sequence[str]) -> str:
    parts, (width, depth, _) = footprint.parts, footprint.size
    counts = (
        [str(parts[r].width) if r in parts else "-" for r in regions] if parts else [str(width)]
    )
    runs = ((count, len(list(run))) for count, run in groupby(counts))
    points = "+".join(f"{count}x{times}" if times > 1 else count for count, times in runs)
    if parts and width and points.isdigit() and not footprint.spans:
        points += "x1"
    where = (f"{name}={write_spans(spans)}" for name, spans in footprint.spans.items())
    return " ".join([points if depth is None else f"{points}/{depth:.2f}", *where])


def read_footprint(points: str, depth: str | None, where: str, regions: Sequence[str]) -> Footprint:
    """From the groups of `PATTERN`."""
    runs = [run.strip().partition("x") for run in points.split("+")]
    if (length := sum(int(times or 1) for _, _, times in runs)) not in (1, len(regions)):
        raise UsageError(f"{points[:40]!r} has {length} counts, for {len(regions)} regions")
    counts = [count for count, _, times in runs for _ in range(int(times or 1))]
    if not (widths := [int(count) for count in counts if count != "-"]):
        raise UsageError(f"{points[:40]!r} names no region that fails")
    spans = {name: _read_spans(text) for name, text in re.findall(r"(\w+) ?= ?(\S+)", where)}
    # Format 2 wrote the same bare number for one region, and knew nothing of where it lay.
    is_whole = length == len(regions) and bool(spans or not points.isdigit() or not widths[0])
    pairs = zip(regions, counts, strict=True) if is_whole else ()
    parts = {region: Size(int(count)) for region, count in pairs if count != "-"}
    return Footprint(Size(sum(widths), None if depth is None else float(depth)), parts, spans)


def _read_spans(text: str) -> tuple[Span, ...]:
    try:
        ends = [[float(end) for end in span.split("..", 1)] for span in text.split("|")]
    except ValueError:
        ends = [[math.nan]]
    if not all(0 <= span[0] <= span[-1] for span in ends):
        raise UsageError(f"cannot read the sizes {text[:40]!r}: write them as 0|2e-5..0.003")
    return tuple((span[0], span[-1]) for span in ends)
