"""A fault in one sentence: what goes wrong, in which op, and where."""

import math

from gradharness.faults.causes import code
from gradharness.results.harm import Found
from gradharness.results.model import Cell, Finding
from gradharness.results.numbers import from_numbers
from gradharness.vocabulary import ORDER

_QUANTITIES = ("value", "gradient", "Hessian")
_MILD = {"imprecise": "is imprecise", "lost": "is lost", "convention": "is not the canonical one"}


def title_of(cell: Cell, witness: Finding, clause: str, found: list[Found]) -> str:
    quantity = _QUANTITIES[ORDER[cell.mode]]
    if {each.mode for each, _ in found} <= {"forward", "second"} and cell.mode == "forward":
        quantity = "forward derivative"
    dtypes = {each.dtype for each, _ in found}
    only = " in half precision" if dtypes <= {"float16", "bfloat16"} else ""
    return f"The {quantity} of {code(cell.op)} {_symptom(witness)}{only} {clause}"


def _symptom(finding: Finding) -> str:
    if finding.outcome == "error":
        return "fails"
    if finding.outcome in _MILD:
        return _MILD[finding.outcome]
    got = from_numbers(finding.got or [])
    if finding.outcome != "wrong":
        return "is NaN" if any(map(math.isnan, got)) else "is infinite"
    return "is 0" if got and not any(got) and finding.expected else "is wrong"
