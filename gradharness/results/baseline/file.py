"""The baseline file: a format line, what was recorded, the entries and a closing line."""

import re
from itertools import groupby
from pathlib import Path

from gradharness.errors import UsageError, choose, within
from gradharness.files import read_text
from gradharness.results.baseline.fault_line import is_fault_line, read_fault, write_fault
from gradharness.results.baseline.line import read_entry, write_entry
from gradharness.results.baseline.model import Baseline, Entry, Row
from gradharness.results.baseline.ran_line import Ran, read_ran, write_ran
from gradharness.results.migrate import is_obsolete, migrate_baseline
from gradharness.results.model import grouped
from gradharness.vocabulary import DEVICES, MODES

FORMAT = 3
MAX_BYTES = 32_000_000
MAX_LINE = 20_000

NEW_HEADING = (
    "# Known faults: IMPLEMENTATION REGIONS at WITNESS in SIZES [if BACKEND<VERSION] [# REASON]",
    "# A size is OUTCOME DTYPE MODES POINTS[/DEPTH] ARGUMENT=SIZES, with points for each region.",
    "# --update-baseline rewrites this file, and keeps reasons and comments.",
)

_START = "gradharness baseline {}"
_STARTS = [_START.format(number).split() for number in range(1, FORMAT + 1)]
# A count or a checksum would show truncation too, but every hand edit and merge would break it.
_END = "end of baseline"
_COMMENT = re.compile(r"(?:^|\s)#")


def read_baseline(path: Path) -> Baseline:
    text = read_text(path, MAX_BYTES)
    with within(str(path)):
        return parse(text)


def parse(text: str) -> Baseline:
    lines = [_split(line) for line in text.split("\n")]
    lines = [([] if is_obsolete(words) else words, comment) for words, comment in lines]
    _check_frame([(number, words) for number, (words, _) in enumerate(lines, 1) if words])
    baseline = Baseline()
    comments: list[str] = []
    for number, (words, comment) in enumerate(lines, 1):
        is_heading = words[:1] in (["gradharness"], ["recorded"], ["ran"])
        with within(f"line {number}"):
            if sum(map(len, words)) > MAX_LINE:
                raise UsageError(f"longer than the limit of {MAX_LINE:,} characters")
            if words and not is_heading and words != _END.split():
                baseline.entries += _read_line(words, comment[1:].strip(), tuple(comments))
                comments.clear()
                continue
            if words[:1] == ["recorded"]:
                _record(baseline, words[1:])
            elif words[:1] == ["ran"]:
                _note_cells(baseline.ran, read_ran(words[1:]))
            elif is_heading and words not in _STARTS:
                raise UsageError(f"expected {_START.format(FORMAT)!r} or an entry")
        if comment:
            comments.append(comment)
        if is_heading:
            baseline.heading += tuple(comments)
            comments.clear()
    baseline.closing = tuple(comments)
    # A merge may leave the first lines of two formats.
    version = max(int(words[-1]) for words, _ in lines if words in _STARTS)
    migrate_baseline(baseline, version, NEW_HEADING[:2])
    return baseline


def render(baseline: Baseline) -> str:
    lines = [*baseline.heading, _START.format(FORMAT)]
    for backend, devices in sorted(baseline.devices.items()):
        lines += [f"recorded {backend} {device}" for device in sorted(devices)]
    for row, owner in sorted(baseline.owners.items()):
        lines.append(f"recorded {'-'.join(row)} for {owner}")
    lines += write_ran(baseline.ran)
    for _, of_op in groupby(by_line(baseline.entries), lambda line: line[0].cell.op):
        lines.append("")
        for entries in of_op:
            lines += [*(text for entry in entries for text in entry.comments), write_line(entries)]
    return "\n".join([*lines, "", *baseline.closing, _END, ""])


def by_line(entries: list[Entry]) -> list[list[Entry]]:
    """In the file's order. Within a fault's line, the entry with the witness comes first."""
    lines = [[entry] for entry in entries if entry.footprint is None]
    measured = (entry for entry in entries if entry.footprint)
    for shared in grouped(measured, lambda e: (e.fault, e.region, e.reason)).values():
        lines.append(sorted(shared, key=_place_in_line))
    return sorted(lines, key=_place_in_file)


def write_line(entries: list[Entry]) -> str:
    return write_fault(entries) if entries[0].footprint else write_entry(entries[0])


def _place_in_line(entry: Entry) -> tuple[object, ...]:
    return not entry.witness.inputs, entry.outcome, entry.cell.dtype, MODES.index(entry.cell.mode)


def _place_in_file(line: list[Entry]) -> tuple[object, ...]:
    first = line[0]
    if first.footprint is None:
        return first.cell[:4], 1, first.cell, first.outcome, first.region, first.versions
    return first.cell[:4], 0, first.fault, first.region


def _read_line(words: list[str], reason: str, comments: tuple[str, ...]) -> list[Entry]:
    if is_fault_line(words):
        return read_fault(words, reason, comments)
    return [read_entry(words, reason, comments)]


def _split(line: str) -> tuple[list[str], str]:
    """A line's words, and its comment from the `#` on."""
    if found := _COMMENT.search(line):
        return line[: found.start()].split(), line[found.start() :].strip()
    return line.split(), ""


def _check_frame(lines: list[tuple[int, list[str]]]) -> None:
    for number, words in lines:
        if words[0].startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
            raise UsageError(f"line {number}: a merge conflict is unresolved; keep both sides")
    if not lines:
        raise UsageError("empty or truncated; restore it, or delete it and use --update-baseline")
    start = re.fullmatch(r"gradharness baseline ([0-9]{1,9})", " ".join(lines[0][1]))
    if not start:
        wanted = _START.format(FORMAT)
        raise UsageError(f"not a baseline, or truncated: line {lines[0][0]} should be {wanted!r}")
    if int(start[1]) > FORMAT:
        raise UsageError(f"format {start[1]} is newer than format {FORMAT}; upgrade gradharness")
    if lines[-1][1] != _END.split():
        if any(words == _END.split() for _, words in lines):
            raise UsageError(f"line {lines[-1][0]}: move it above the line {_END!r}")
        raise UsageError(f"truncated: its last line should be {_END!r}; restore the file")


def _note_cells(ran: Ran, cells: Ran) -> None:
    """Where two sides of a merge differ, the one that left out more holds."""
    for key, count in cells.items():
        other = ran.get(key, 0)
        ran[key] = None if count is None or other is None else max(count, other)


def _record(baseline: Baseline, words: list[str]) -> None:
    if len(words) == 3 and words[1] == "for" and words[0].count("-") == 2:
        baseline.owners.setdefault(Row(*words[0].split("-")), words[2])
        return
    if len(words) != 2:
        raise UsageError("write 'recorded BACKEND DEVICE' or 'recorded OP-BACKEND-IMPL for OWNER'")
    baseline.devices.setdefault(words[0], set()).add(choose("device", words[1], DEVICES))
