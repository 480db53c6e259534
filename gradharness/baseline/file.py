"""The baseline file: a format line, what was recorded, the entries and a closing line."""

import re
import textwrap
from itertools import groupby
from pathlib import Path

from gradharness.baseline.later import LATER_KINDS
from gradharness.baseline.line import read_entry, write_entry
from gradharness.baseline.model import Baseline, Entry, Row
from gradharness.errors import UsageError, choose, within
from gradharness.files import read_text
from gradharness.vocabulary import DEVICES

FORMAT = 1
MAX_BYTES = 32_000_000
MAX_LINE = 20_000

NEW_HEADING = (
    "# Known findings: CELL OUTCOME REGION at WITNESS [if BACKEND<VERSION] [# REASON]",
    "# --update-baseline rewrites this file, and keeps reasons and comments.",
)

_START = f"gradharness baseline {FORMAT}"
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
                baseline.entries.append(read_entry(words, comment[1:].strip(), tuple(comments)))
                comments.clear()
                continue
            if words[:1] == ["recorded"]:
                _record(baseline, words[1:])
            elif is_heading and words != _START.split():
                raise UsageError(f"expected {_START!r} or an entry")
        if comment:
            comments.append(comment)
        if is_heading:
            baseline.heading += tuple(comments)
            comments.clear()
    baseline.closing = tuple(comments)
    return baseline


def render(baseline: Baseline) -> str:
    lines = [*baseline.heading, _START]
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
    for _, entries in groupby(in_order(baseline.entries), lambda entry: entry.cell.op):
        lines.append("")
        for entry in entries:
            lines += [*entry.comments, write_entry(entry)]
    return "\n".join([*lines, "", *baseline.closing, _END, ""])


def in_order(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda e: (e.cell, e.outcome, e.region, e.versions))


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
        raise UsageError(f"not a baseline, or truncated: line {lines[0][0]} should be {_START!r}")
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
