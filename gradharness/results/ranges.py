"""Where several findings of one cell hold, in words."""

from dataclasses import replace

from gradharness.floats import FORMATS
from gradharness.results.findings import MOST_RANGES, affects, joint_extent, signs_of, span
from gradharness.results.model import Cell, Finding


def ranges_in_words(cell: Cell, findings: list[Finding]) -> str:
    ranges = _ranges(cell, findings)
    return "; ".join(ranges[:MOST_RANGES]) + ("; and more" if len(ranges) > MOST_RANGES else "")


def hull_in_words(cell: Cell, findings: list[Finding]) -> str:
    """How many points there are, and the least and greatest size of each argument among them."""
    first = findings[0]
    alike = [f for f in findings if f.extent.keys() == first.extent.keys()]
    if len(alike) == 1 or not first.extent:
        return first.affects
    count, extent = sum(finding.count for finding in alike), joint_extent(alike)
    hull = replace(first, region="", count=count, extent=extent, scattered=True, runs=[])
    return affects(hull, FORMATS[cell.dtype])


def _ranges(cell: Cell, findings: list[Finding]) -> list[str]:
    """With one number, a run joins neighbouring bands, and equal runs join the two signs."""
    texts = []
    signs: dict[tuple[str, ...], set[str]] = {}
    for finding in findings:
        for run in finding.runs:
            signs.setdefault((*finding.extent, *run), set()).update(signs_of(finding))
        if finding.affects and not finding.runs:
            place = finding.region.partition(";")[0]
            note = f" ({place.replace(':', ' ')})" if place.startswith(("edge:", "outside")) else ""
            texts.append(finding.affects + note)
    for (name, least, greatest), own in signs.items():
        texts.append(span(FORMATS[cell.dtype], name, float(least), float(greatest), "".join(own)))
    return list(dict.fromkeys(texts))
