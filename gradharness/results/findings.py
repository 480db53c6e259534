"""Building findings from judged points, and joining the ones that share a region."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.space import BANDS
from gradharness.floats import Floats, Format
from gradharness.results.growth import Size, deepest_of, size_of
from gradharness.results.model import Finding
from gradharness.vocabulary import OUTCOMES, allows

MOST_RANGES = 3
_QUANTILES, _QUANTILES_OF_A_FAULT = 9, 129
_OUTCOMES_WITH_DEPTH = ("imprecise", "lost", "wrong")


def extent_of(args: Arguments, points: Floats) -> dict[str, list[str]]:
    sizes = sizes_of(args, points)
    return {name: [repr(float(s.min())), repr(float(s.max()))] for name, s in sizes.items()}


def sizes_of(args: Arguments, points: Floats) -> dict[str, Floats]:
    """Of each argument at each point. An array's is that of its largest entry."""
    return {name: np.abs(points[:, columns]).max(axis=1) for name, columns in args.columns.items()}


def quantiles_of(outcome: str, sizes: Mapping[str, Floats]) -> dict[str, list[str]]:
    """Evenly spaced, from the least to the greatest. A few points are kept whole."""
    count = len(next(iter(sizes.values())))
    most = _QUANTILES_OF_A_FAULT if is_fault(outcome) else _QUANTILES
    places = np.linspace(0, count - 1, min(count, most)).round().astype(int)
    return {
        name: [f"{x:.4g}" for x in _short_of_overflow(own)[places]] for name, own in sizes.items()
    }


def _short_of_overflow(sizes: Floats) -> Floats:
    """In order. The largest float64 would round up to infinity."""
    return np.sort(np.where(np.isinf(sizes), sizes, np.minimum(sizes, 1.797e308)))


def size_on_grid(outcome: str, ulps: Floats) -> Size:
    """The depth is a mean, since the worst point alone would hide what happens to the rest."""
    if outcome not in _OUTCOMES_WITH_DEPTH or not len(ulps):
        return Size(len(ulps))
    digits = np.log10(np.nan_to_num(ulps).clip(min=1))
    return Size(len(ulps), digits.mean(), digits.max())


def with_size(finding: Finding, size: Size) -> Finding:
    if size.depth is None:
        return replace(finding, width=size.width, depth=None, deepest=None)
    depth, deepest = f"{size.depth:.3f}", f"{size.deepest:.3f}"
    return replace(finding, width=size.width, depth=depth, deepest=deepest)


def error_finding(cause: str) -> Finding:
    return Finding("error", {}, None, None, "", region="all", message=cause)


def signs_of(finding: Finding) -> list[str]:
    """For each argument, `+` or `-` if the region gives it a sign. Only bands of scalars do."""
    signs = [part[:1] for part in finding.region.partition(";")[0].split(",")]
    return signs if len(signs) == len(finding.extent) else [""] * len(finding.extent)


def is_banded(finding: Finding) -> bool:
    """Whether it lies in a band of one finite number other than 0."""
    place = finding.region.partition(";")[0]
    return place[:1] in ("+", "-") and place[1:] in BANDS[1:-1]


def affects(finding: Finding, fmt: Format) -> str:
    """The extent in words. They claim no point that did better."""
    if finding.scattered and finding.runs:
        ((name, extent),), (sign,) = finding.extent.items(), signs_of(finding)
        runs = np.array(finding.runs, float).clip(float(extent[0]), float(extent[1]))
        texts = [span(fmt, name, low, high, sign) for low, high in runs[:MOST_RANGES].tolist()]
        return "; ".join(texts) + ("; and more" if len(runs) > MOST_RANGES else "")
    ranges = []
    for (name, extent), sign in zip(finding.extent.items(), signs_of(finding), strict=True):
        subject = f"max|{name}|" if isinstance(finding.inputs[name], list) else name
        words = _bounds if finding.scattered else span
        ranges.append(words(fmt, subject, float(extent[0]), float(extent[1]), sign))
    some = f"{finding.count:,} of the points with " if finding.scattered else ""
    return some + ", ".join(ranges)


def _bounds(fmt: Format, name: str, least: float, greatest: float, sign: str) -> str:
    """As `span`, but in words that do not read as all that lies between."""
    if least == greatest:
        return span(fmt, name, least, greatest, sign)
    name = name if sign in ("+", "-") or "|" in name else f"|{name}|"
    low, high = (-greatest, -least) if sign == "-" else (least, greatest)
    return f"{name} from {fmt.short(low)} to {fmt.short(high)}"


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
    """One for each outcome and region. The first ordinary witness from the grid stays."""
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = (finding.outcome, finding.region)
        if first := kept.get(key):
            both = [first, finding]
            leading = min(both, key=lambda f: (f.found_by == "search", not f.ordinary))
            extent = joint_extent(both)
            count, overflows = first.count + finding.count, first.overflows + finding.overflows
            finding = replace(leading, count=count, overflows=overflows, extent=extent)
            if any(each.width is not None for each in both):
                finding = with_size(finding, size_of(both))
                finding.deepest_at = deepest_of(both).deepest_at
        kept[key] = finding
    for finding in kept.values():
        finding.affects = affects(finding, fmt)
    return in_order(kept.values())


def joint_extent(findings: list[Finding]) -> dict[str, list[str]]:
    return {
        name: [
            min((finding.extent[name][0] for finding in findings), key=float),
            max((finding.extent[name][1] for finding in findings), key=float),
        ]
        for name in findings[0].extent
    }


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Faults before the rest; in each part the ordinary ones first, and of those the worst."""

    def rank(finding: Finding) -> tuple[int, ...]:
        # Those with a recipe stay as they were found, which puts the example's first.
        severity = 0 if finding.recipe else -badness(finding.outcome)
        return not is_fault(finding.outcome), not finding.ordinary, severity

    return sorted(findings, key=rank)


def is_fault(outcome: str) -> bool:
    return not allows("safe", outcome)


def badness(outcome: str) -> int:
    return 0 if outcome == "unspecified" else OUTCOMES.index(outcome)
