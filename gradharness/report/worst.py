"""Choosing the findings that a reader should meet first."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from gradharness.floats import FORMATS
from gradharness.results.model import Cell, Finding, Results
from gradharness.results.numbers import from_numbers

Found = tuple[Cell, Finding]

# A fault matters more the likelier a training run is to meet it.
_OUTCOME_WEIGHTS = {"wrong": 20.0, "nonfinite": 20.0, "error": 19.0, "hazard": 8.0}
_MODE_WEIGHTS = {"reverse": 4.0, "value": 2.0, "forward": 2.0, "second": 0.5}
_DTYPE_WEIGHTS = {"float32": 2.5, "float64": 2.0, "float16": 0.5}
_REPEAT_PENALTY = 0.8


def weight(found: Found) -> float:
    cell, finding = found
    return (
        _OUTCOME_WEIGHTS.get(finding.outcome, 0)
        + _MODE_WEIGHTS.get(cell.mode, 0)
        + _DTYPE_WEIGHTS.get(cell.dtype, 0)
        + 3 * (cell.kind != "native")
        - 0.1 * (cell.compiled + (cell.device != "cpu"))
        + 5 * finding.ordinary
        - math.log1p(_remoteness(finding))
        - 2 * _is_slight(cell, finding)
        + 0.7 * math.log10(min(max(finding.count, 1), 300))
    )


def _floats(values: Iterable[Any]) -> list[float]:
    return [x for value in values if value is not None for x in from_numbers(value)]


def _remoteness(finding: Finding) -> float:
    """How many decades the witness lies from 1. Zero is the commonest input of all."""
    sizes = [abs(x) for x in _floats(finding.inputs.values()) if abs(x) > 0]
    return max((min(abs(math.log10(size)), 50) for size in sizes), default=0)


def _is_slight(cell: Cell, finding: Finding) -> bool:
    """A near miss, or a point where even the right answer is not finite."""
    got, expected = _floats([finding.got]), _floats([finding.expected])
    if any(abs(x) > FORMATS[cell.dtype].largest for x in expected):
        return True
    pairs = zip(got, expected, strict=False)
    return bool(expected) and all(math.isclose(*p, rel_tol=0.1, abs_tol=2e-6) for p in pairs)


def _has_unusual_parameters(results: Results, cell: Cell, finding: Finding) -> bool:
    note = results.ops.get(cell.op)
    return note is not None and finding.params not in (*note.params[:1], {})


def worst_findings(results: Results, limit: int) -> list[Found]:
    """One for each op at most, spread over backends, families and outcomes."""
    best: dict[tuple[str, str, str], tuple[float, Found]] = {}
    for cell in results.cells:
        for finding in cell.findings if cell.kind != "idiom" else ():
            if finding.outcome in _OUTCOME_WEIGHTS:
                key, score = (cell.op, cell.backend, finding.outcome), weight((cell, finding))
                score -= 2 * _has_unusual_parameters(results, cell, finding)
                if key not in best or score > best[key][0]:
                    best[key] = score, (cell, finding)

    def traits(found: Found) -> list[tuple[str, str]]:
        cell, finding = found
        note = results.ops.get(cell.op)
        family = note.family if note else ""
        place = "edge" if finding.region.startswith("edge:") else "range"
        return [
            ("backend", cell.backend),
            ("family", family),
            ("outcome", finding.outcome),
            ("place", place),
        ]

    candidates, chosen = list(best.values()), list[Found]()
    used = Counter[tuple[str, str]]()
    while candidates and len(chosen) < limit:
        _, found = max(
            candidates,
            key=lambda pair: pair[0] - _REPEAT_PENALTY * sum(used[t] for t in traits(pair[1])),
        )
        chosen.append(found)
        used.update(traits(found))
        candidates = [pair for pair in candidates if pair[1][0].op != found[0].op]
    return chosen
