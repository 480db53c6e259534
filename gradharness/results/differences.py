"""Where two admissible answers differ: by backend, mode, compilation or device."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gradharness.exact.truth import OUTSIDE
from gradharness.floats import FORMATS
from gradharness.results.model import Answer, Cell, CellKey, Difference, Finding
from gradharness.results.numbers import from_numbers

_CHOICES = ("convention", "hazard")  # an answer that is allowed, but not the canonical one
_ADMISSIBLE = ("pass", "flushed", "imprecise", "lost", *_CHOICES)
_AXES = ("backend", "mode", "compiled", "device")


def differences(cells: Iterable[Cell]) -> list[Difference]:
    comparable = [
        cell
        for cell in cells
        if cell.level and not cell.sweep and cell.mode in ("value", "reverse", "forward")
    ]
    found: list[Difference] = []
    for axis in _AXES:
        peers: dict[CellKey, list[Cell]] = defaultdict(list)
        for cell in comparable:
            if axis != "mode" or cell.mode != "value":
                peers[cell.key._replace(**{axis: ""})].append(cell)  # type: ignore[arg-type]
        for group in peers.values():
            if len(group) > 1:
                found += _among(group, axis)
    return found


def _point(part: Answer | Finding) -> str:
    return json.dumps([part.inputs, part.params])


def _among(cells: list[Cell], axis: str) -> Iterator[Difference]:
    by_point: dict[str, dict[str, Answer]] = defaultdict(dict)
    for cell in cells:
        for answer in cell.answers:
            by_point[_point(answer)][cell.key.id] = answer
    for point, answers in _beyond_the_probes(cells):
        by_point.setdefault(point, answers)
    op, dtype = cells[0].op, cells[0].dtype
    for given in by_point.values():
        answers = {name: a for name, a in given.items() if _is_admissible(a)}
        if any(_differ(a, b, dtype) for a, b in itertools.combinations(answers.values(), 2)):
            first = next(iter(answers.values()))
            numbers = {name: answer.got for name, answer in answers.items()}
            yield Difference(op, dtype, first.edge, first.inputs, first.params, axis, numbers)


def _is_admissible(answer: Answer) -> bool:
    """Outside the domain only NaN is, though a number there fails no level but `strict`."""
    return answer.outcome in _ADMISSIBLE and (answer.edge != OUTSIDE or answer.outcome == "pass")


def _beyond_the_probes(cells: list[Cell]) -> Iterator[tuple[str, dict[str, Answer]]]:
    """A choice on the grid, in a region where another cell has only passes."""
    for cell in cells:
        for f in cell.findings:
            if f.outcome in _CHOICES and f.found_by == "grid" and f.got and f.expected:
                edge = f.region.partition(";")[0].removeprefix("edge:")
                answers = {cell.key.id: Answer(edge, f.inputs, f.params, f.got, None, f.outcome)}
                for other in cells:
                    if not other.left_out and all(g.region != f.region for g in other.findings):
                        canonical = Answer(edge, f.inputs, f.params, f.expected, None, "pass")
                        answers[other.key.id] = canonical
                yield _point(f), answers


def _differ(a: Answer, b: Answer, dtype: str) -> bool:
    if a.outcome not in _CHOICES and b.outcome not in _CHOICES:
        return False
    # A value's only choice can be the sign of a zero.
    if a.got != b.got and {a.outcome, b.outcome} == {"pass", "convention"}:
        return True
    tolerance = FORMATS[dtype].eps ** 0.5
    return any(
        not (math.isclose(x, y, rel_tol=tolerance) or (math.isnan(x) and math.isnan(y)))
        for x, y in zip(from_numbers(a.got), from_numbers(b.got), strict=False)
    )
