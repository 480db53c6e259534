"""The baseline file: a format line, what was recorded, the entries and a closing line."""

import re
import textwrap
from itertools import groupby
from pathlib import Path

from gradharness.baseline.fault_line import is_fault_line, read_fault, write_fault
from gradharness.baseline.later import LATER_KINDS
from gradharness.baseline.line import read_entry, write_entry
from gradharness.baseline.model import Baseline, Entry, Row
from gradharness.errors import UsageError, choose, within
from gradharness.files import read_text
from gradharness.results.model import grouped
from gradharness.vocabulary import DEVICES, MODES

FORMAT = 2
MAX_BYTES = 32_000_000
MAX_LINE = 20_000

NEW_HEADING = (
    "# Known faults: IMPLEMENTATION REGIONS at WITNESS in SIZES [if BACKEND<VERSION] [# REASON]",
    "# A size is OUTCOME DTYPE MODES POINTS[/DEPTH], with DEPTH the log10 of its error in ULP.",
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
    _check_frame([(number, words) for number, (words, _) in enumerate(lines, 1) if words])
    baseline = Baseline()
    comments: list[str] = []
    for number, (words, comment) in enumerate(lines, 1):
        is_heading = words[:1] in (["gradharness"], ["recorded"])
        with within(f"line {number}"):
            if sum(map(len, words)) > MAX_LINE:
                raise UsageError(f"longer than the limit of {MAX_LINE:,} characters")
            if words and not is_heading and words != _END.split():
                baseline.entries += _read_line(words, comment[1:].strip(), tuple(comments))
                comments.clear()
                continue
            if words[:1] == ["recorded"]:
                _record(baseline, words[1:])
            elif is_heading and words not in _STARTS:
                raise UsageError(f"expected {_START.format(FORMAT)!r} or an entry")
        if comment:
            comments.append(comment)
        if is_heading:
            baseline.heading += tuple(comments)
            comments.clear()
    baseline.closing = tuple(comments)
    return baseline


def render(baseline: Baseline) -> str:
    # Without a fault's line it is a file of format 1, which older releases read too.
    number = FORMAT if any(entry.size for entry in baseline.entries) else 1
    lines = [*_heading(baseline, number), _START.format(number)]
    for backend, devices in sorted(baseline.devices.items()):
        lines += [f"recorded {backend} {device}" for device in sorted(devices)]
    for (backend, kind), ops in sorted(baseline.later.items()):
        lines += textwrap.wrap(
            " ".join(sorted(ops)),
            100,
            initial_indent=(start := f"recorded {backend} {kind} "),
            subsequent_indent=start,
        )
    for row, owner in sorted(baseline.owners.items()):
        lines.append(f"recorded {'-'.join(row)} for {owner}")
    for _, of_op in groupby(by_line(baseline.entries), lambda line: line[0].cell.op):
        lines.append("")
        for entries in of_op:
            lines += [*(text for entry in entries for text in entry.comments), write_line(entries)]
    return "\n".join([*lines, "", *baseline.closing, _END, ""])


def _heading(baseline: Baseline, number: int) -> tuple[str, ...]:
    """The heading that format 1 wrote does not explain a fault's line."""
    heading = baseline.heading
    is_old = any(text.startswith("# Known findings: CELL OUTCOME") for text in heading)
    lacks_key = number > 1 and is_old and NEW_HEADING[0] not in heading
    return heading + NEW_HEADING[:2] if lacks_key else heading


def by_line(entries: list[Entry]) -> list[list[Entry]]:
    """In the file's order. Within a fault's line, the entry with the witness comes first."""
    lines = [[entry] for entry in entries if entry.size is None]
    measured = (entry for entry in entries if entry.size is not None)
    for shared in grouped(measured, lambda e: (e.fault, e.region, e.reason)).values():
        lines.append(sorted(shared, key=_place_in_line))
    return sorted(lines, key=_place_in_file)


def write_line(entries: list[Entry]) -> str:
    return write_entry(entries[0]) if entries[0].size is None else write_fault(entries)


def _place_in_line(entry: Entry) -> tuple[object, ...]:
    return not entry.witness.inputs, entry.outcome, entry.cell.dtype, MODES.index(entry.cell.mode)


def _place_in_file(line: list[Entry]) -> tuple[object, ...]:
    first = line[0]
    if first.size is None:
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


def _record(baseline: Baseline, words: list[str]) -> None:
    if len(words) == 3 and words[1] == "for" and words[0].count("-") == 2:
        baseline.owners.setdefault(Row(*words[0].split("-")), words[2])
        return
    if words[2:] and words[1] in LATER_KINDS:
        baseline.later.setdefault((words[0], words[1]), set()).update(words[2:])
        return
    if len(words) != 2:
        raise UsageError(
            "write 'recorded BACKEND DEVICE', 'recorded BACKEND ops OP...', "
            "'recorded BACKEND scaled OP...' or 'recorded OP-BACKEND-IMPL for OWNER'"
        )
    baseline.devices.setdefault(words[0], set()).add(choose("device", words[1], DEVICES))
