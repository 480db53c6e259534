"""The faults of a run, the most harmful first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from gradharness.floats import FORMATS
from gradharness.results.conditions import options_of
from gradharness.results.faults.causes import Cause, Causes
from gradharness.results.faults.phrases import code, is_of_whole_arrays, prose
from gradharness.results.harm import Found, harm
from gradharness.results.model import Cell, Finding, OpNote, Results, grouped
from gradharness.results.numbers import from_numbers
from gradharness.results.ranges import hull_in_words, ranges_in_words
from gradharness.results.wording import point
from gradharness.vocabulary import (
    DEVICES,
    LEVELS,
    MODES,
    ORDER,
    OUTCOMES,
    allows,
    demanded_level,
    ordered,
)


@dataclass
class Fault:
    """One cause in one implementation."""

    title: str  # code stands in backticks
    cause: str
    cell: Cell  # of the witness
    witness: Finding  # the one that a training run is likeliest to meet
    found: list[Found]
    harm: float

    @property
    def dtypes(self) -> list[str]:
        return ordered((cell.dtype for cell, _ in self.found), list(FORMATS))

    @property
    def modes(self) -> list[str]:
        return ordered((cell.mode for cell, _ in self.found), MODES)

    @property
    def devices(self) -> list[str]:
        return ordered((cell.device for cell, _ in self.found), DEVICES)

    @property
    def outcomes(self) -> list[str]:
        return ordered((finding.outcome for _, finding in self.found), OUTCOMES[::-1])

    @property
    def points(self) -> int:
        return sum(finding.count for _, finding in self.found)

    @property
    def parameters(self) -> list[str]:
        """Each set with which it shows, the witness's first."""
        findings = (self.witness, *(finding for _, finding in self.found))
        return [x for x in dict.fromkeys(point({}, f.params, "float64") for f in findings) if x]

    @property
    def extent(self) -> str:
        """In the witness's cell, and with its parameters."""
        witness = self.witness
        own = [f for cell, f in self.found if cell is self.cell and f.params == witness.params]
        in_words = ranges_in_words if witness.runs else hull_in_words
        ranges = in_words(self.cell, [witness, *(f for f in own if f is not witness)])
        return f"{self.parameters[0]}: {ranges}" if ranges and witness.params else ranges


def faults_of(results: Results, level: str | None = None) -> list[Fault]:
    """What the level forbids; by default the one that the run demanded. Idioms come last."""
    faults: list[Fault] = []
    for op, cells in grouped(results.cells, lambda cell: cell.op).items():
        note = results.ops.get(op)
        causes = Causes(note)
        for own in grouped(cells, lambda cell: (cell.backend, cell.impl)).values():
            stored = options_of(results, own[0]).get("level")
            demanded = demanded_level(own[0].kind, level or (stored if stored in LEVELS else None))
            faults += _of_implementation(own, demanded, note, causes)
    return sorted(faults, key=_rank)


def _rank(fault: Fault) -> tuple[object, ...]:
    """Maintainers act on a fault at ordinary inputs, and seldom on an overflow."""
    is_remote = not any(finding.ordinary for _, finding in fault.found)
    return fault.cell.kind == "idiom", is_remote, -fault.harm, fault.cell.key, fault.cause


def _of_implementation(
    cells: list[Cell], level: str, note: OpNote | None, causes: Causes
) -> Iterator[Fault]:
    found = [(c, f) for c in cells for f in c.findings if not allows(level, f.outcome)]
    explained = list(zip(causes.of(found, cells), found, strict=True))
    weight = partial(_weight, note)
    for kind, own in grouped(explained, lambda pair: pair[0].kind).items():
        cause, (cell, witness) = lead = max((pair for pair in own if pair[0].clause), key=weight)
        members = [each for _, each in own]
        title = _title(note, (cell, witness), cause.clause, members)
        yield Fault(title, kind, cell, witness, members, weight(lead))


def _weight(note: OpNote | None, explained: tuple[Cause, Found]) -> float:
    _, (cell, finding) = explained
    has_usual_parameters = note is None or finding.params in (*note.params[:1], {})
    return harm(cell, finding) - (0 if has_usual_parameters else 2)


_QUANTITIES = ("value", "gradient", "Hessian")
_MILD = {"imprecise": "is imprecise", "lost": "is lost", "convention": "is not the canonical one"}


def _title(note: OpNote | None, lead: Found, clause: str, found: list[Found]) -> str:
    cell, witness = lead
    quantity = _QUANTITIES[ORDER[cell.mode]]
    if {each.mode for each, _ in found} <= {"forward", "second"} and cell.mode == "forward":
        quantity = "forward derivative"
    dtypes = {each.dtype for each, _ in found}
    only = " in half precision" if dtypes <= {"float16", "bfloat16"} else ""
    if {each.device for each, _ in found} == {"cuda"}:
        only += " on CUDA"
    measured = f"{prose(note.measures)} from " if note and note.measures else ""
    return f"The {quantity} of {measured}{code(cell.op)} {_symptom(witness)}{only} {clause}"


def _symptom(finding: Finding) -> str:
    if finding.outcome == "error":
        return "fails"
    if finding.outcome in _MILD:
        return _MILD[finding.outcome]
    got = from_numbers(finding.got or [])
    if finding.outcome != "wrong":
        return "is NaN" if any(map(math.isnan, got)) else "is infinite" if got else "is not finite"
    if is_of_whole_arrays(finding):  # it holds one entry, which does not speak for the others
        return "is wrong"
    return "is 0" if got and not any(got) and finding.expected else "is wrong"
