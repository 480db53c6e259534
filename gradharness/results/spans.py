"""Where a fault lies: for each argument, a few spans of sizes that hold its points on the grid."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from gradharness.results.model import Finding
from gradharness.results.numbers import from_numbers

Span = tuple[float, float]
Spans = dict[str, tuple[Span, ...]]  # by argument; one that is missing may have any size

# A gap parts two spans if it is this wide, both as a factor and as a share of the whole.
_LEAST_GAP, _LEAST_SHARE = 4, 1 / 3
_WIDE = 30  # the ends of a span wider than this factor keep one digit, and the others two


def sizes_at(finding: Finding) -> dict[str, list[float]]:
    """Of its points on the grid, or of an even choice of them. Older results keep one."""
    if finding.quantiles:
        return {name: from_numbers(sizes) for name, sizes in finding.quantiles.items()}
    if finding.found_by == "search" or finding.width == 0:
        return {}
    return {name: [max(map(abs, from_numbers(x)), default=0)] for name, x in finding.inputs.items()}


def spans_of(findings: Sequence[Finding]) -> Spans:
    findings = [finding for finding in findings if finding.width != 0]
    sizes = [finding.quantiles or finding.extent for finding in findings]
    is_whole = all(f.quantiles and {f.width} == {*map(len, f.quantiles.values())} for f in findings)
    names = [name for name in next(iter(sizes), ()) if all(name in own for own in sizes)]
    return {
        name: _covering(sorted({x for own in sizes for x in from_numbers(own[name])}), is_whole)
        for name in names
    }


def _covering(sizes: list[float], is_whole: bool) -> tuple[Span, ...]:
    """Only a whole list shows a gap."""
    if not is_whole:
        return (_rounded_outward(sizes[0], sizes[-1]),)
    inner = [x for x in sizes if 0 < x < math.inf]
    gaps = np.diff(np.log(inner))
    cuts = np.flatnonzero(gaps > max(math.log(_LEAST_GAP), _LEAST_SHARE * gaps.sum())) + 1
    parts = [part.tolist() for part in np.split(inner, cuts)]
    parts += [[x] for x in sizes if x in (0, math.inf)]
    return tuple(sorted(_rounded_outward(part[0], part[-1]) for part in parts if part))


def _rounded_outward(low: float, high: float) -> Span:
    digits = 1 if high / _WIDE > low else 2

    def rounded(x: float, rounding: str) -> float:
        return float(Context(digits, rounding).create_decimal(Decimal(repr(float(x)))))

    return rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)


def in_decades(spans: Sequence[Span]) -> Span:
    """One span between powers of ten that holds them all."""
    with np.errstate(divide="ignore"):
        low, high = np.log10([min(spans)[0], max(spans)[1]])
    return _power_of_ten(np.floor(low)), _power_of_ten(np.ceil(high))


def _power_of_ten(exponent: float) -> float:
    return float(f"1e{exponent:.0f}") if math.isfinite(exponent) else max(float(exponent), 0.0)


def lies_in(size: float, spans: Sequence[Span], factor: float = 1) -> bool:
    return any(low / factor <= size <= high * factor for low, high in spans)


def write_spans(spans: Sequence[Span]) -> str:
    """Such as `0|2e-5..0.003`."""
    return "|".join("..".join(map(_short, dict.fromkeys(span))) for span in spans)


def _short(x: float) -> str:
    digits, _, power = f"{x:.1e}".partition("e")
    scientific = f"{digits.removesuffix('.0')}e{int(power)}" if power else digits
    exact = [text for text in (f"{x:g}", scientific, repr(x)) if float(text) == x]
    return min(exact, key=len)
