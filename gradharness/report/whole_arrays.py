"""A finding on whole arrays: its source of truth, sizes and layout, and where its errors lie."""

import math
import re
from typing import Any

from gradharness.results.faults.phrases import is_of_whole_arrays, source_of_truth
from gradharness.results.model import ErrorMap, Finding, table

_MOST_ROWS = 32
_ROW = re.compile(r"[0-9]{1,64}")
_MOST_AXES, _MOST_ENTRIES = 32, 2**53
_MOST_STRETCHES = 3


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Under their labels; none for a finding at a point."""
    if not is_of_whole_arrays(finding):
        return []
    recipe = table(finding.recipe)
    lines = {
        "in": finding.entry,
        "call": finding.way,
        "sizes": _sizes(recipe),
        "layout": _layout(recipe),
        "truth": source_of_truth(finding),
    }
    return [(label, text[:300]) for label, text in lines.items() if text]


def _sizes(recipe: dict[str, Any]) -> str:
    shapes = table(recipe.get("shapes")).items()
    named = [f"{name}: {_shape(shape)}" for name, shape in shapes if isinstance(shape, list)]
    return ", ".join(named) or "as in the example"


def _shape(shape: list[Any]) -> str:
    return " × ".join(map(str, shape)) or "one number"


def _layout(recipe: dict[str, Any]) -> str:
    targets = recipe.get("targets")
    names = " and ".join(map(str, targets)) if isinstance(targets, list) else ""
    layouts = {names: recipe.get("layout"), "the cotangent": recipe.get("cotangent_layout")}
    changed = [f"{who} {layout}".strip() for who, layout in layouts.items() if layout]
    return ", ".join(changed) or "not changed"


def picture(finding: Finding) -> dict[str, Any] | None:
    """For assets/arrays.js. A results file may hold anything there."""
    if not (found := finding.error_map) or not _is_well_formed(found):
        return None
    *leading, width = found.shape or [1]
    height = math.prod(leading)
    columns = ["".join(column) for column in zip(*found.rows, strict=True)]
    places = [_stretches(found.rows, height, "row"), _stretches(columns, width, "column")]
    where = f"in {' and '.join(filter(None, places))}" if any(places) else "all over it"
    return {
        "rows": found.rows,
        "height": height,
        "width": width,
        "caption": f"Wrong entries of the {_shape(found.shape)} array lie {where}."
        + (" Its rows run through all axes but the last." if len(leading) > 1 else ""),
    }


def _is_well_formed(found: ErrorMap) -> bool:
    return (
        0 < len(found.rows) <= _MOST_ROWS
        and all(_ROW.fullmatch(row) and len(row) == len(found.rows[0]) for row in found.rows)
        and any(row.strip("0") for row in found.rows)
        and len(found.shape) <= _MOST_AXES
        and all(size > 0 for size in found.shape)
        and math.prod(found.shape) <= _MOST_ENTRIES
    )


def _stretches(blocks: list[str], size: int, noun: str) -> str:
    """Such as `columns 96 to 127`. The blocks share out `size` entries evenly.

    Empty if every block has errors.
    """
    marks = "".join("x" if block.strip("0") else " " for block in blocks)
    if " " not in marks:
        return ""
    runs = [run.span() for run in re.finditer("x+", marks)]
    if len(runs) > _MOST_STRETCHES or len(blocks) > size:
        return f"some {noun}s"
    ends = [
        (start * size // len(blocks), -(-stop * size // len(blocks)) - 1) for start, stop in runs
    ]
    spans = [f"{first:,}" if first == last else f"{first:,} to {last:,}" for first, last in ends]
    is_one = len(ends) == 1 and ends[0][0] == ends[0][1]
    about = "about " if size % len(blocks) else ""
    return f"{about}{noun}{'' if is_one else 's'} {', '.join(spans)}"
