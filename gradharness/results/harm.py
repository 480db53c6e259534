"""How much a finding matters: the more, the likelier a training run is to meet it."""

import math
from collections.abc import Iterable
from typing import Any

from gradharness.floats import FORMATS
from gradharness.results.model import Cell, Finding
from gradharness.results.numbers import from_numbers

Found = tuple[Cell, Finding]

_OUTCOME_WEIGHTS = {"wrong": 20.0, "nonfinite": 20.0, "error": 19.0, "hazard": 8.0}
_MODE_WEIGHTS = {"reverse": 4.0, "value": 2.0, "forward": 2.0, "second": 0.5}
_DTYPE_WEIGHTS = {"float32": 2.5, "float64": 2.0, "float16": 0.5}


def harm(cell: Cell, finding: Finding) -> float:
    """It counts the grid's points alone, so that no seed changes an order."""
    points = finding.count if finding.width is None else finding.width
    return (
        _OUTCOME_WEIGHTS.get(finding.outcome, 0)
        + _MODE_WEIGHTS.get(cell.mode, 0)
        + _DTYPE_WEIGHTS.get(cell.dtype, 0)
        - 0.1 * (cell.compiled + (cell.device != "cpu"))
        + 5 * finding.ordinary
        - math.log1p(_remoteness(finding))
        - 2 * _is_slight(cell, finding)
        + 0.7 * math.log10(min(max(points, 0.1), 300))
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
