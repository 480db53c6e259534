"""A cell's plots: what is well formed of the stored ones, with every finding's witness added."""

import re
from typing import Any

import numpy as np

from gradharness.floats import FORMATS, Floats, Format
from gradharness.results import plots
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, Finding, grouped, table
from gradharness.results.numbers import from_numbers, to_array
from gradharness.results.wording import point
from gradharness.vocabulary import OUTCOMES

_AXES = ("value", "size", "length", "angle")
_NUMBER = r"-?(inf|nan|[0-9]+(\.[0-9]+)?(e-?[0-9]+)?)"
_POINT = re.compile(rf"{_NUMBER},{_NUMBER}(,{_NUMBER},[0-9])?")


def plots_of(cell: Cell, findings: list[Finding]) -> list[dict[str, Any]]:
    """One for each parameter set. The stored points are a choice, which may lack a finding."""
    fmt = FORMATS[cell.dtype]
    stored = (_well_formed(table(plot), fmt) for plot in (cell.plot, *cell.more_plots))
    by_params = {plot["params"]: plot for plot in stored if plot}
    placed = [finding for finding in findings if has_a_place(finding)]
    for (params, _), alike in grouped(placed, lambda f: (_params(f.params), _shapes(f))).items():
        if params not in by_params:
            by_params[params] = _blank(alike, fmt) | {"params": params}
        plots.add_outcomes(by_params[params], _args(alike), fmt, _outcomes(alike))
        faults = [f for f in alike if is_fault(f.outcome) and f.got]
        for rows in grouped(faults, lambda finding: np.size(finding.got or [])).values():
            plots.add_points(by_params[params], _args(rows), *_answers(rows), _outcomes(rows))
    return list(by_params.values())


def has_a_place(finding: Finding) -> bool:
    arrays = [to_array(x) for x in finding.inputs.values()]
    return bool(arrays) and all(x.size and not np.isnan(x).any() for x in arrays)


def _params(params: dict[str, Any]) -> str:
    return point({}, {name: str(x) for name, x in params.items()}, "float64")


def _shapes(finding: Finding) -> tuple[Any, ...]:
    return tuple((name, np.shape(x)) for name, x in finding.inputs.items())


def _args(findings: list[Finding]) -> dict[str, Floats]:
    return {name: to_array([f.inputs[name] for f in findings]) for name in findings[0].inputs}


def _outcomes(findings: list[Finding]) -> Any:
    return np.array([OUTCOMES.index(finding.outcome) for finding in findings], np.uint8)


def _answers(findings: list[Finding]) -> tuple[Floats, Floats]:
    """What was expected, or NaN where no number is right, and what came."""
    got = np.array([from_numbers(finding.got or []) for finding in findings])
    expected = np.full_like(got, np.nan)
    for row, finding in zip(expected, findings, strict=True):
        if len(truth := from_numbers(finding.expected or [])) == len(row):
            row[:] = truth
    return expected, got


def _blank(findings: list[Finding], fmt: Format) -> dict[str, Any]:
    """The axes alone, for a cell that stored no plot."""
    unknown = np.full(len(findings), np.nan)
    args, outcomes = _args(findings), _outcomes(findings)
    plot = plots.plot_data(args, {}, (), fmt, unknown, unknown, unknown, outcomes)
    return _well_formed(table(plot), fmt) or {}


def _well_formed(plot: dict[str, Any], fmt: Format) -> dict[str, Any] | None:
    """A results file may hold anything there."""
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
        "params": _params(table(plot.get("params"))),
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
