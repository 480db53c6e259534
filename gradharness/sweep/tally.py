"""What a chunk of inputs came to. Tallies add up to the same certificate in any order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradharness.exact.spaces.arguments import Arguments
from gradharness.floats import Format
from gradharness.judge.rule import Mask
from gradharness.results.findings import affects, joined, signs_of
from gradharness.results.model import Finding
from gradharness.results.numbers import from_numbers
from gradharness.results.regions import region_codes
from gradharness.sweep.fast import Judgements
from gradharness.sweep.patterns import Span, pattern_of, value_of
from gradharness.sweep.worst import WorstError


@dataclass
class Tally:
    counts: dict[str, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    worst: WorstError = field(default_factory=WorstError)
    by_mpmath: int = 0


def total(tallies: Sequence[Tally], fmt: Format) -> Tally:
    def witness_order(finding: Finding) -> tuple[int, int]:
        (x,) = finding.inputs.values()
        return complexity(pattern_of(fmt, float(str(x))), fmt)

    counts: Counter[str] = sum((Counter(tally.counts) for tally in tallies), Counter())
    findings = sorted((replace(f) for tally in tallies for f in tally.findings), key=witness_order)
    worst = max((tally.worst for tally in tallies), key=lambda each: (each.ulps, -each.pattern))
    worst = replace(worst, at_most=max(tally.worst.at_most for tally in tallies))
    findings = joined(findings, fmt)
    for finding in (finding for finding in findings if finding.extent):
        least, greatest = fmt.rank(from_numbers(*finding.extent.values())).tolist()
        signs = 1 if signs_of(finding) in (["+"], ["-"]) else 2
        finding.scattered = finding.count < signs * (greatest - least + 1) and least < greatest
        finding.affects = affects(finding, fmt)
    return Tally(dict(counts), findings, worst, sum(t.by_mpmath for t in tallies))


def complexity(pattern: int, fmt: Format) -> tuple[int, int]:
    """The witness is the input with the fewest binary digits and, of those, the nearest to 1."""
    binade, sign = 1 << (fmt.precision - 1), 1 << (fmt.bits - 1)
    one = -(fmt.min_exponent - 1) * binade
    return -((pattern | binade) & -(pattern | binade)), abs(pattern % sign - one)


@dataclass
class Group:
    """Inputs of one outcome and region, by their patterns."""

    count: int
    first: int
    last: int
    witness: int
    seen: dict[int, tuple[str, float]] = field(default_factory=dict)  # their ways and answers

    def take(self, later: "Group", fmt: Format) -> None:
        self.count, self.last = self.count + later.count, later.last
        self.witness = min(self.witness, later.witness, key=lambda p: complexity(p, fmt))
        self.seen |= later.seen


def groups(
    args: Arguments, fmt: Format, span: Span, judgements: Judgements
) -> Iterator[tuple[tuple[int, int], Group]]:
    """Of the inputs that do not pass, by outcome and region."""
    outcomes, locations = judgements.outcomes, judgements.locations
    if not (worst := int(outcomes.max())):
        return
    regions = list(_regions(args, fmt, span, locations))
    for outcome in range(max(1, int(outcomes.min())), worst + 1):
        if (members := outcomes == outcome).any():
            for code, within in regions:
                own = members if within is None else members & within
                if count := int(np.count_nonzero(own)):
                    first, last = int(own.argmax()), own.tobytes().rindex(1)
                    witness = _simplest(own, span.start, fmt)
                    yield (
                        (outcome, code),
                        Group(count, span.start + first, span.start + last, witness),
                    )


def _regions(
    args: Arguments, fmt: Format, span: Span, locations: np.ndarray
) -> Iterator[tuple[int, Mask | None]]:
    """Each region's code, with its inputs unless they are all of the span."""

    def codes(patterns: Any) -> np.ndarray:
        x = value_of(fmt, patterns)[:, None]
        return region_codes(args, fmt, x, np.zeros(len(x), np.intp))

    least, greatest = int(locations.min()), int(locations.max())
    for location in range(max(1, least), greatest + 1):
        yield -location, None if least == greatest else locations == location
    if least == 0:
        first, last = codes([span.start, span.stop - 1]).tolist()
        if first == last:
            yield first, locations == 0 if greatest else None
        else:
            every = codes(np.arange(*span))
            yield from (
                (code, (every == code) & (locations == 0)) for code in range(first, last + 1)
            )


def _simplest(members: Mask, start: int, fmt: Format) -> int:
    stride = min(1 << (fmt.precision - 1), 1 << len(members).bit_length())
    while not (hits := members[-start % stride :: stride]).any():
        stride //= 2
    patterns = start + -start % stride + stride * np.flatnonzero(hits)
    # They all have as many digits, so the best is at an end or beside 1.
    one = pattern_of(fmt, float(np.copysign(1, value_of(fmt, start))))
    near = int(np.searchsorted(patterns, one))
    return min(patterns[max(near - 1, 0) : near + 1].tolist(), key=lambda p: complexity(p, fmt))
