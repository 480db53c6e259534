"""Did it get worse? A baseline and `diff` both ask here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gradharness.results import growth
from gradharness.results.growth import Size, size_of
from gradharness.results.model import Cell, Finding
from gradharness.results.not_run import was_asked, why_not_judged
from gradharness.results.spans import Spans, lies_in, sizes_at, spans_of, write_spans

# Rounding on another processor may move the end of a fault, but not by this factor.
_NEARBY = 1.5


@dataclass(frozen=True)
class Footprint:
    """Of the findings of one cell, outcome and zone. An older file knows only the size."""

    size: Size
    parts: Mapping[str, Size] = field(default_factory=dict)  # by region
    spans: Spans = field(default_factory=dict)

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "Footprint":
        each = [cls(size_of([f]), {f.region: size_of([f])}) for f in findings]
        whole = combined(each, growth.total)
        return cls(whole.size, whole.parts, spans_of(findings))


def combined(footprints: Sequence[Footprint], join: Callable[[list[Size]], Size]) -> Footprint:
    """It holds what all of them know."""
    knowing = footprints if all(each.parts for each in footprints) else ()
    regions = dict.fromkeys(region for each in knowing for region in each.parts)
    parts = {r: join([each.parts[r] for each in knowing if r in each.parts]) for r in regions}
    placed = [each.spans for each in footprints if each.size.width]
    names = [name for name in next(iter(placed), ()) if all(name in own for own in placed)]
    where = {name: tuple(span for own in placed for span in own[name]) for name in names}
    return Footprint(join([each.size for each in footprints]), parts, where)


class Worsening(NamedTuple):
    findings: list[Finding]
    how: str


def worsening(
    old: Footprint, findings: Sequence[Finding], room: Footprint | None = None
) -> Worsening | None:
    """Whether a known fault is much wider or deeper, as a whole or in a region, or has moved.

    It may spread into `room`, which is its own footprint together with that of graver faults.
    """
    room, measured = room or old, [finding for finding in findings if finding.width]
    parts = (([f], old.parts.get(f.region), room.parts.get(f.region)) for f in measured)
    for own, before, allowed in ((measured, old.size, room.size), *parts):
        now = size_of(own)
        how = (allowed and growth.widening(allowed, now)) or (
            before and growth.deepening(before, now)
        )
        if how:
            return Worsening(own, how)
    return _moving(room, findings)


def shrinking(old: Footprint, findings: Sequence[Finding]) -> str | None:
    """In words, if a known fault is much narrower or shallower, or has left a region."""
    new = Footprint.of(findings)
    parts = ((size, new.parts.get(region, Size(0))) for region, size in old.parts.items())
    for before, now in ((old.size, new.size), *parts):
        if growth.widening(now, before) or (before.width and not now.width):
            return f"narrower: {now.width:,} points of the grid, from {before.width:,}"
        if growth.deepening(now, before):
            return "its errors are much smaller"
    return None


def _moving(old: Footprint, findings: Sequence[Finding]) -> Worsening | None:
    sizes = [sizes_at(finding) for finding in findings]
    for name, known in old.spans.items():
        strays: dict[int, list[float]] = {}
        outside = total = 0.0
        for index, (finding, own) in enumerate(zip(findings, sizes, strict=True)):
            if name in own:
                strays[index] = [x for x in own[name] if not lies_in(x, known)]
                outside += (finding.width or 1) * len(strays[index]) / len(own[name])
                total += finding.width or 1
        every = [x for own in strays.values() for x in own]
        # Which arrays fail hangs on the order of a sum, so there a lone stray shows nothing.
        is_of_numbers = all(isinstance(x, str) for f in findings for x in f.inputs.values())
        is_far = is_of_numbers and not all(lies_in(x, known, _NEARBY) for x in every)
        if is_far or outside > min(growth.noise(old.size), total / 2):
            now = write_spans([(min(every), max(every))])
            how = f"elsewhere: at |{name}| of {now}, beyond {write_spans(known)}"
            return Worsening([findings[index] for index, own in strays.items() if own], how)
    return None


def lapse(cell: Cell, left_out: int | None) -> str | None:
    """Why a cell no longer runs as it did when it left out so many parts, if that is known."""
    if not cell.level:
        return f"it no longer runs: {why_not_judged(cell)}" if was_asked(cell) else None
    if left_out is not None and len(cell.left_out) > left_out:
        return f"a part of it no longer runs: {'; '.join(cell.left_out)}"
    return None
