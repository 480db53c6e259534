"""Building findings from judged points, and joining the ones that share a region."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gradharness.floats import Floats, Format
from gradharness.results.model import Finding
from gradharness.spaces.arguments import Arguments
from gradharness.vocabulary import OUTCOMES


def extent_of(args: Arguments, points: Floats) -> dict[str, list[str]]:
    sizes = {name: np.abs(points[:, columns]).max(axis=1) for name, columns in args.columns.items()}
    return {name: [repr(float(s.min())), repr(float(s.max()))] for name, s in sizes.items()}


def error_finding(cause: str) -> Finding:
    return Finding("error", {}, None, None, "", region="all", message=cause)


def affects(finding: Finding, fmt: Format) -> str:
    """The extent in words. Only the bands of scalars have a sign."""
    place = finding.region.partition(";")[0]
    signs = [part[:1] for part in place.split(",")]
    if len(signs) != len(finding.extent):
        signs = [""] * len(finding.extent)
    ranges = []
    for (name, extent), sign in zip(finding.extent.items(), signs, strict=True):
        subject = f"max|{name}|" if isinstance(finding.inputs[name], list) else name
        ranges.append(span(fmt, subject, float(extent[0]), float(extent[1]), sign))
    return ", ".join(ranges)


def span(fmt: Format, name: str, least: float, greatest: float, sign: str) -> str:
    """Sizes from least to greatest, of sign `+`, `-` or, given anything else, either."""
    low, high = fmt.short(least), fmt.short(greatest)
    if sign == "-":
        low, high = f"-{high}", f"-{low}"
    elif sign != "+" and greatest > 0 and "|" not in name:
        name = f"|{name}|"
    if least == greatest:
        return f"{name} = {low}"
    if least == fmt.smallest:
        return f"{low} <= {name} < 0" if sign == "-" else f"0 < {name} <= {high}"
    return f"{low} <= {name} <= {high}"


def joined(findings: Iterable[Finding], fmt: Format) -> list[Finding]:
    """One for each outcome and region, the worst first. The first witness from the grid stays."""
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = (finding.outcome, finding.region)
        if first := kept.get(key):
            both = [first, finding]
            leading = min(both, key=lambda f: f.found_by == "search")
            extent = {
                name: [
                    min((f.extent[name][0] for f in both), key=float),
                    max((f.extent[name][1] for f in both), key=float),
                ]
                for name in first.extent
            }
            finding = replace(leading, count=first.count + finding.count, extent=extent)
        kept[key] = finding
    for finding in kept.values():
        finding.affects = affects(finding, fmt)
    return sorted(kept.values(), key=lambda finding: -badness(finding.outcome))


def badness(outcome: str) -> int:
    return 0 if outcome == "unspecified" else OUTCOMES.index(outcome)
