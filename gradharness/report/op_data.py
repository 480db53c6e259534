"""An op's page: what its script needs, then the parts that do not depend on its filters."""

import re
from typing import Any

from markupsafe import Markup

from gradharness.floats import FORMATS, Format
from gradharness.report.cells import choices, implementations_of, reason_not_run, swept_range
from gradharness.report.mathml import application, derivative, symbol, typeset
from gradharness.results import plots
from gradharness.results.model import (
    Cell,
    Difference,
    EdgeNote,
    Finding,
    ImplementationNote,
    OpNote,
    table,
)
from gradharness.results.wording import blamed, numbers, point, tidy, unsigned_zeros

_AXES = ("value", "size", "length", "angle")
_NUMBER = r"-?(inf|nan|\d+(\.\d+)?(e-?\d+)?)"
_POINT = re.compile(rf"{_NUMBER},{_NUMBER}(,{_NUMBER},[0-9])?")
_OUTSIDE = EdgeNote(
    name="outside",
    at="",
    kind="outside the domain",
    why="The op has no value here, and a number would hide the mistake.",
    args=[],
    admissible="NaN",
)


def script_data(cells: list[Cell], differences: list[Difference]) -> dict[str, Any]:
    by_id = {cell.key.id: cell for cell in cells}
    formats = [fmt for name, fmt in FORMATS.items() if any(c.dtype == name for c in cells)]
    packed = [_cell(cell) for cell in cells]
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


def _cell(cell: Cell) -> dict[str, Any]:
    names = cell.key._asdict() | {"compiled": "yes" if cell.compiled else "no", "kind": cell.kind}
    del names["op"]
    if not cell.level and not cell.findings:
        return names | {"level": None, "reason": reason_not_run([cell])}
    return names | {
        "level": cell.level,
        "reason": "" if cell.level else reason_not_run([cell]),
        "sweep": "" if cell.sweep is None else swept_range(cell),
        "counts": cell.counts,
        "leftOut": cell.left_out,
        "findings": [_finding(finding, cell.dtype) for finding in cell.findings],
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
        "plots": _plots(cell),
    }


def _finding(finding: Finding, dtype: str) -> dict[str, Any]:
    return {
        "outcome": finding.outcome,
        "region": finding.region,
        "affects": tidy(finding.affects).replace("<=", "≤"),
        "count": finding.count,
        "at": point(finding.inputs, finding.params, dtype),
        "params": point({}, finding.params, dtype),
        "got": numbers(finding.got, dtype),
        "expected": numbers(finding.expected, dtype),
        "about": {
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
        modes = sorted({cell.mode for cell in known})
        story: dict[str, Any] = {"dtype": dtype, "edge": edge, "between": between, "modes": modes}
        story = stories.setdefault(
            repr((story, answers)), story | {"answers": list(answers.items()), "points": []}
        )
        story["points"].append(point(difference.inputs, difference.params, dtype))
    return list(stories.values())


def _who(cell: Cell, between: str) -> str:
    words = [cell.backend, cell.impl]
    words += [cell.mode] if between == "mode" else []
    words += [cell.device] if between == "device" or cell.device != "cpu" else []
    words += ["compiled"] if cell.compiled else ["eager"] if between == "compiled" else []
    return " ".join(words)


def _plots(cell: Cell) -> list[dict[str, Any]]:
    """One for each parameter set."""
    stored = (_plot(table(plot), FORMATS[cell.dtype]) for plot in (cell.plot, *cell.more_plots))
    return [plot for plot in stored if plot]


def _plot(plot: dict[str, Any], fmt: Format) -> dict[str, Any] | None:
    """Only what is well formed, since a results file may hold anything there."""
    if plot.get("version") != plots.VERSION:
        return None
    profiles = []
    for profile in map(table, _listed(plot.get("profiles"))):
        along, outcomes, ulps = (profile.get(key) for key in ("along", "outcomes", "ulps"))
        bins = len(plots.bin_edges(fmt)) * (2 if along == "value" else 1) + 1
        if along in _AXES and _spelt(outcomes, "0-9", bins) and _spelt(ulps, "0-9a-zA-Z", bins):
            names = [str(name) for name in _listed(profile.get("of"))]
            profiles.append({"along": along, "of": names, "outcomes": outcomes, "ulps": ulps})
    if not profiles:
        return None
    tiles = table(plot.get("map"))
    names = [str(name) for name in _listed(tiles.get("of"))]
    whole = _spelt(tiles.get("outcomes"), "0-9", (2 * len(plots.map_edges(fmt)) + 1) ** 2)
    return {
        "params": point({}, {k: str(x) for k, x in table(plot.get("params")).items()}, fmt.name),
        "profiles": profiles,
        "samples": _points(plot.get("samples")),
        "curve": _points(plot.get("curve")),
        "map": {"of": names, "outcomes": tiles["outcomes"]} if whole and len(names) == 2 else None,
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _spelt(text: Any, letters: str, length: int) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(f"[.{letters}]{{{length}}}", text))


def _points(text: Any) -> str:
    return text if isinstance(text, str) and all(map(_POINT.fullmatch, text.split(" "))) else ""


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


def safe_import(note: ImplementationNote) -> str:
    if "gradharness.safe" in note.preamble + note.source:
        return f"from gradharness.safe.{note.backend} import {note.op}"
    return f"{note.preamble.strip()}\n{note.source}".strip()


def rough(text: str | None) -> str:
    try:
        return tidy(f"{float(text or ''):.3g}")
    except ValueError:
        return ""
