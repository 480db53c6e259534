"""An op's page: what its script needs, then the parts that do not depend on its filters."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from gradharness.floats import FORMATS
from gradharness.report import whole_arrays
from gradharness.report.cells import (
    choices,
    implementations_of,
    path_to,
    reason_not_run,
    swept_range,
)
from gradharness.report.mathml import application, derivative, symbol, typeset
from gradharness.report.plots import has_a_place, plots_of
from gradharness.results import plots
from gradharness.results.model import (
    Cell,
    Difference,
    EdgeNote,
    Finding,
    OpNote,
    grouped,
)
from gradharness.results.wording import blamed, numbers, point, tidy, unsigned_zeros

_OUTSIDE = EdgeNote(
    name="outside",
    at="",
    kind="outside the domain",
    why="The op has no value here, and a number would hide the mistake.",
    args=[],
    admissible="NaN",
)


def script_data(
    cells: list[Cell], differences: list[Difference], anchors: Mapping[int, str]
) -> dict[str, Any]:
    """`anchors` leads from a finding's `id` to its fault on the page of faults."""
    by_id = {cell.key.id: cell for cell in cells}
    formats = [fmt for name, fmt in FORMATS.items() if any(c.dtype == name for c in cells)]
    with_sweeps = grouped(cells, lambda cell: cell.key)
    packed = [_cell(cell, with_sweeps[cell.key], anchors) for cell in cells]
    params = dict.fromkeys(plot["params"] for cell in packed for plot in cell.get("plots", ()))
    return {
        "choices": choices(cells) | {"impl": implementations_of(cells), "params": list(params)},
        "cells": packed,
        "differences": _differences(differences, by_id),
        "bins": {
            fmt.name: {"profile": plots.bin_edges(fmt), "map": plots.map_edges(fmt)}
            for fmt in formats
        },
        "ulpLetters": plots.ULP_LETTERS,
    }


def _cell(cell: Cell, with_sweeps: list[Cell], anchors: Mapping[int, str]) -> dict[str, Any]:
    names = _setting(cell) | {"impl": cell.impl, "dtype": cell.dtype, "kind": cell.kind}
    if not cell.level and not cell.findings:
        return names | {"level": None, "reason": reason_not_run([cell])}
    # One plot shows the findings of a sampled cell and of its sweeps.
    first = min(with_sweeps, key=lambda each: (not each.level, each.sweep is not None))
    is_plotted = cell.mode == "reverse" and cell is first
    return names | {
        "level": cell.level,
        "reason": "" if cell.level else reason_not_run([cell]),
        "sweep": "" if cell.sweep is None else swept_range(cell),
        "counts": cell.counts,
        "leftOut": cell.left_out,
        "findings": [
            _finding(cell, finding, anchors.get(id(finding), "")) for finding in cell.findings
        ],
        "answers": [
            {
                "edge": answer.edge,
                "at": point(answer.inputs, answer.params, cell.dtype),
                "got": numbers(answer.got, cell.dtype),
                "expected": numbers(answer.expected, cell.dtype),
                "outcome": answer.outcome,
            }
            for answer in cell.answers
        ],
        "plots": plots_of(cell, [f for x in with_sweeps for f in x.findings]) if is_plotted else [],
    }


def _finding(cell: Cell, finding: Finding, anchor: str) -> dict[str, Any]:
    dtype, facts = cell.dtype, whole_arrays.facts(finding)
    return {
        "path": path_to(cell, finding),
        "outcome": finding.outcome,
        "region": finding.region,
        "affects": tidy(finding.affects).replace("<=", "≤"),
        "count": finding.count,
        "at": point(finding.inputs, finding.params, dtype),
        "params": point({}, finding.params, dtype),
        "got": numbers(finding.got, dtype),
        "expected": numbers(finding.expected, dtype),
        "about": {
            "hasPlace": has_a_place(finding),
            "arrays": facts,
            "picture": whole_arrays.picture(finding),
            "fault": anchor,
            "entry": finding.entry,
            "way": finding.way,
            "foundBy": finding.found_by,
            "message": finding.message,
            "culprit": "".join(blamed(finding, dtype)),
            "mend": finding.mend or "",
        },
        # Reproducers share most of their lines, which packing then stores once.
        "reproducer": finding.reproducer.rstrip().splitlines(),
    }


def _differences(differences: list[Difference], cells: dict[str, Cell]) -> list[dict[str, Any]]:
    """Points of an edge that tell the same story are listed together."""
    stories: dict[Any, dict[str, Any]] = {}
    for difference in differences:
        dtype, edge, between = difference.dtype, difference.edge, difference.between
        known = [cells[name] for name in difference.answers if name in cells]
        answers: dict[str, list[str]] = {}
        for name, got in difference.answers.items():
            cell = cells.get(name)
            shown = numbers(got if cell and cell.mode == "value" else unsigned_zeros(got), dtype)
            answers.setdefault(shown, []).append(_who(cell, between) if cell else name)
        among = [_setting(cell) for cell in known]
        story: dict[str, Any] = {"dtype": dtype, "edge": edge, "between": between, "among": among}
        story = stories.setdefault(
            repr((story, answers)), story | {"answers": list(answers.items()), "points": []}
        )
        story["points"].append(point(difference.inputs, difference.params, dtype))
    return list(stories.values())


def _setting(cell: Cell) -> dict[str, str]:
    compiled = "yes" if cell.compiled else "no"
    return {"backend": cell.backend, "mode": cell.mode, "device": cell.device, "compiled": compiled}


def _who(cell: Cell, between: str) -> str:
    words = [cell.backend, cell.impl]
    words += [cell.mode] if between == "mode" else []
    words += [cell.device] if between == "device" or cell.device != "cpu" else []
    words += ["compiled"] if cell.compiled else ["eager"] if between == "compiled" else []
    return " ".join(words)


def formulas(note: OpNote) -> dict[str, list[Markup]]:
    """Under their labels."""
    parts = {
        "Value": [typeset(note.value, application("f", note.args))] if note.value else [],
        "Gradient": [typeset(text, derivative(name)) for name, text in note.gradient.items()],
        "Where": [typeset(text, symbol(name)) for name, text in note.define.items()],
        "Domain": [typeset(note.domain)] if note.domain else [],
    }
    return {label: lines for label, lines in parts.items() if lines}


def edges(note: OpNote | None, cells: list[Cell]) -> list[EdgeNote]:
    """Those of the spec, then any other at which a cell answered."""
    declared = note.edges if note else []
    others = {answer.edge for cell in cells for answer in cell.answers} - {e.name for e in declared}
    return declared + [
        _OUTSIDE if name == "outside" else EdgeNote(name, "", "", "", [], "")
        for name in sorted(others, key=lambda name: (name == "outside", name))
    ]


def rough(text: str | None) -> str:
    try:
        return tidy(f"{float(text or ''):.3g}")
    except ValueError:
        return ""
