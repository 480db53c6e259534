"""A comparison as text, Markdown or JSON."""

import json
import re
from collections import defaultdict
from typing import Any

from gradharness.results.diff.compare import HEADINGS, Change, Diff, Shift
from gradharness.results.model import FORMAT, Cell
from gradharness.results.wording import numbers, plural, point, setting

# A comment on a pull request may have 65,536 characters.
_MARKDOWN_SECTION = 10_000
_MARKDOWN_TEXT = 300
_NAMED_OPS = 8
_SHIFT_FIELDS = "region old new inputs params was now expected message points"


def title(comparison: Diff) -> str:
    """Such as `warp 1.19.0 → 1.20.1`."""
    return ", ".join(
        f"{backend} {old}".strip() + (f" → {new}" if new != old else "")
        for backend, old, new in comparison.versions
    )


def tally(comparison: Diff) -> str:
    if not comparison.compared and not comparison.changes["regressed"]:
        return "Nothing was compared"
    regressed, fixed, convention = (
        len(comparison.changes[kind]) for kind in ("regressed", "fixed", "convention")
    )
    return (
        f"{plural(comparison.compared, 'cell')} compared: {regressed:,} regressed, "
        f"{fixed:,} fixed, {convention:,} changed convention"
    )


def levels(change: Change) -> str:
    old, new = change.old.level, change.new.level or "not run"
    return f"still {new}" if old == new else f"{old} → {new}"


def evidence(shift: Shift, dtype: str) -> str:
    """Such as `at x = 0: was nan, expected 0`."""
    seen = {"was": shift.was, "now": shift.now, "expected": shift.witness.expected}
    parts = [f"{word} {numbers(value, dtype)}" for word, value in seen.items() if value is not None]
    details = ", ".join(parts + ([shift.message] if shift.message else []))
    where = point(shift.witness.inputs, shift.witness.params, dtype)
    return ": ".join(filter(None, (where and f"at {where}", details)))


def unmatched(comparison: Diff) -> dict[str, list[str]]:
    """For each file with cells that only it ran, a line for each backend and reason."""
    sections = {}
    for name, cells in (("old", comparison.only_old), ("new", comparison.only_new)):
        groups = defaultdict(list)
        for cell, reason in cells:
            groups[cell.backend, reason].append(cell.op)
        if groups:
            sections[f"Ran only in the {name} results ({plural(len(cells), 'cell')})"] = [
                f"{backend}: {plural(len(ops), 'cell')} of {_some(ops)} ({reason})"
                for (backend, reason), ops in groups.items()
            ]
    return sections


def _some(ops: list[str]) -> str:
    names = sorted(set(ops))
    rest = len(names) - _NAMED_OPS
    return ", ".join(names[:_NAMED_OPS]) + (f" and {plural(rest, 'other op')}" if rest > 0 else "")


def _name(cell: Cell) -> str:
    return f"{cell.op}  {cell.backend} {cell.impl}  {setting(cell)}"


def _more(change: Change) -> str:
    others = len(change.shifts) - 1
    return f" (and {plural(others, 'more region')})" if others else ""


def as_text(comparison: Diff) -> str:
    lines = [*filter(None, [title(comparison)]), tally(comparison)]
    lines += [f"warning: {warning}" for warning in comparison.warnings]
    for kind, changes in comparison.changes.items():
        if changes:
            lines += ["", f"{HEADINGS[kind]} ({plural(len(changes), 'cell')})"]
        for change in changes:
            shift = change.shifts[0]
            where = evidence(shift, change.new.dtype)
            lines.append(f"  {_name(change.new)}  {levels(change)}")
            lines.append(f"    {shift.old} → {shift.new}  {where}{_more(change)}".rstrip())
    for heading, groups in unmatched(comparison).items():
        lines += ["", heading, *(f"  {group}" for group in groups)]
    return "\n".join(map(_printable, lines))


def as_markdown(comparison: Diff) -> str:
    heading = f": {_code(title(comparison))}" if comparison.versions else ""
    lines = [f"### Gradient conformance{heading}", "", f"{tally(comparison)}."]
    for warning in comparison.warnings:
        lines += ["", f"> **Warning:** {_code(warning)}"]
    for kind, changes in comparison.changes.items():
        if changes:
            lines += ["", f"#### {HEADINGS[kind]} ({plural(len(changes), 'cell')})", ""]
            lines += ["| Cell | Level | Outcome | Witness |", "|---|---|---|---|"]
            lines += _fitting([_markdown_row(change) for change in changes], _MARKDOWN_SECTION)
    for heading, groups in unmatched(comparison).items():
        items = [f"- {_code(group)}" for group in groups]
        lines += ["", f"#### {heading}", "", *_fitting(items, _MARKDOWN_SECTION // 3)]
    return "\n".join(lines)


def _markdown_row(change: Change) -> str:
    shift = change.shifts[0]
    witness = _code(evidence(shift, change.new.dtype)) + _more(change)
    name = _code(_name(change.new))
    return f"| {name} | {levels(change)} | {shift.old} → {shift.new} | {witness} |"


def _fitting(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return [*lines[:count], "", f"…and {len(lines) - count:,} more; `--json` lists all."]
    return lines


def _code(text: str) -> str:
    """Code is neither markup, nor a link, nor a mention."""
    text = _printable(" ".join(text.split()))
    text = text if len(text) <= _MARKDOWN_TEXT else text[:_MARKDOWN_TEXT] + "…"
    if re.fullmatch(r"[\w .,:;=+()→…-]*", text):
        return text and f"`{text}`"
    escaped = re.sub(r"[^a-zA-Z0-9 ,;=()-]", lambda sign: f"&#{ord(sign[0])};", text)
    return f"<code>{escaped}</code>"


def _printable(text: str) -> str:
    """Control characters would steer a terminal."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def as_json(comparison: Diff) -> str:
    document: dict[str, Any] = {
        "format": FORMAT,
        "versions": [{"backend": b, "old": old, "new": new} for b, old, new in comparison.versions],
        "warnings": comparison.warnings,
        "compared": comparison.compared,
    }
    for kind, changes in comparison.changes.items():
        document[kind] = [
            _cell_json(change.new)
            | {"old_level": change.old.level, "new_level": change.new.level}
            | {"regions": [_shift_json(shift) for shift in change.shifts]}
            for change in changes
        ]
    for name, cells in (("only_old", comparison.only_old), ("only_new", comparison.only_new)):
        document[name] = [_cell_json(c) | {"level": c.level, "reason": why} for c, why in cells]
    return json.dumps(document, indent=1, allow_nan=False)


def _cell_json(cell: Cell) -> dict[str, Any]:
    return cell.key._asdict() | {"sweep": cell.sweep is not None}


def _shift_json(shift: Shift) -> dict[str, Any]:
    values = vars(shift.witness) | vars(shift)
    return {name: values[name] for name in _SHIFT_FIELDS.split()}


RENDERERS = {"text": as_text, "markdown": as_markdown, "json": as_json}
