"""The cause of each finding, from its op's formulas and from the findings beside it.

A framework's own formula is not known, so a term is what the mathematics suggests.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpmath import mpf

from gradharness.floats import FORMATS
from gradharness.results.faults.phrases import code, in_arguments, is_of_whole_arrays, prose
from gradharness.results.faults.terms import FormulaTerms, out_of_range
from gradharness.results.harm import Found
from gradharness.results.model import Cell, Finding, OpNote, Witness, table
from gradharness.results.numbers import to_array
from gradharness.results.regions import zone_of
from gradharness.results.wording import point
from gradharness.vocabulary import ORDER

_ZONES = {
    "tiny": "at tiny inputs",
    "ordinary": "at ordinary inputs",
    "huge": "at huge inputs",
    "apart": "where tiny and huge inputs meet",
    "outside": "outside its domain",
    "undecided": "where the truth is undecided",
}
_EDGE_KINDS = {
    "removable": "at a removable singularity",
    "kink": "at a kink",
    "jump": "at a jump",
    "infinite_slope": "at an infinite slope",
    "pole": "at a pole",
    "undefined": "where no derivative exists",
    "masked": "where entries are masked by -inf",
    "at_infinity": "at an infinite input",
}
_LONGEST_EXAMPLE = 60


class Cause(NamedTuple):
    kind: str  # equal for the findings of one fault
    clause: str  # such as "where `x**2` underflows"


class Causes:
    """Of one op's findings."""

    def __init__(self, note: OpNote | None) -> None:
        self._note = note
        self._terms: dict[Any, FormulaTerms] = {}
        self._troubles: dict[Any, dict[str, str]] = {}

    def of(self, found: list[Found], cells: list[Cell]) -> list[Cause]:
        """For findings of one implementation, given all its cells."""
        reverse = {_setting(cell): cell for cell in cells if cell.mode == "reverse" and cell.level}
        causes = [self._cause(*each, reverse.get(_setting(each[0]))) for each in found]
        # With no cause of its own, a finding at an extreme size takes that of its neighbours.
        for neighbourhood in (_region_of, _extreme_zone_of):
            causes = _shared(causes, found, neighbourhood)
        own = [cause or self._by_place(*each) for cause, each in zip(causes, found, strict=True)]
        return [_unless_an_echo(x, each, own, found) for x, each in zip(own, found, strict=True)]

    def _cause(self, cell: Cell, finding: Finding, reverse: Cell | None) -> Cause | None:
        if finding.outcome == "error":
            return Cause("error", f"with {code(finding.message)}")
        if is_of_whole_arrays(finding):
            return _by_recipe(finding)
        if blamed := _by_culprit(finding):
            return blamed
        if cell.mode in ("masked", "scaled") and reverse and not _fails_in(reverse, finding.region):
            size = "of 0" if cell.mode == "masked" else "that is tiny or huge"
            return Cause(cell.mode, f"under a cotangent {size}")
        troubles = self._in_terms(cell, finding)
        is_located = zone_of(finding.region) not in ("tiny", "ordinary", "huge", "apart")
        # Cancellation leaves noise, which is finite. On an edge it is what defines the edge.
        likely = ["cancels"] if finding.outcome == "wrong" and not is_located else []
        if "is infinite" in troubles and not is_located and not finding.ordinary:
            troubles = {"overflows": troubles["is infinite"]} | troubles
        for trouble in (*likely, "overflows", "underflows"):
            if trouble in troubles:
                if self._note and (term := in_arguments(troubles[trouble], self._note)):
                    return Cause(trouble, f"where {code(term)} {trouble}")
                return Cause(trouble, f"at inputs where a term {trouble}{_example(cell, finding)}")
        if is_located and (finding.ordinary or not _is_finite(finding)):
            return self._by_place(cell, finding)
        return _by_size(cell, finding) or (self._by_place(cell, finding) if is_located else None)

    def _by_place(self, cell: Cell, finding: Finding) -> Cause:
        """An edge's name means nothing outside its spec, so its condition or its kind stands."""
        zone, note = zone_of(finding.region), self._note
        kind = zone.removeprefix("edge:")
        for edge in note.edges if note else ():
            if note and zone == f"edge:{edge.name}":
                if condition := in_arguments(edge.at, note):
                    return Cause(zone, f"where {code(condition)}")
                kind = edge.kind
        place = _ZONES.get(zone) or _EDGE_KINDS.get(kind, "at special inputs")
        return Cause(zone, place + _example(cell, finding))

    def _in_terms(self, cell: Cell, finding: Finding) -> dict[str, str]:
        if self._note is None or not finding.inputs or not _is_finite(finding):
            return {}
        fmt, order = FORMATS[cell.dtype], ORDER[cell.mode]
        witness = Witness(finding.inputs, finding.params)
        if (key := (repr(witness), fmt.name, order)) not in self._troubles:
            form = repr(([np.shape(x) for x in finding.inputs.values()], finding.params))
            if form not in self._terms:
                self._terms[form] = FormulaTerms(self._note, witness)
            self._troubles[key] = self._terms[form].troubles(witness, fmt, order)
        return self._troubles[key]


def _by_culprit(finding: Finding) -> Cause | None:
    if not (culprit := finding.culprit) or not culprit.file:
        return None
    place = code(f"{culprit.file.rpartition('/')[2]}:{culprit.line}")
    where = f"{culprit.op} at {culprit.file}:{culprit.line}"
    return Cause(where, f"because of {code(culprit.title)} at {place}")


def _by_recipe(finding: Finding) -> Cause:
    """What was varied parts the causes: a fault at some sizes is not one in some layouts."""
    recipe = table(finding.recipe)
    varied = recipe.get("varied", "example")
    is_smooth = varied in ("cotangents", "values") and not recipe.get("edge")
    kind = f"whole arrays, {'example' if is_smooth else varied}"
    clause = prose(finding.way) or "on whole arrays"
    if blamed := _by_culprit(finding):
        return Cause(f"{kind}, {blamed.kind}", f"{clause}, {blamed.clause}")
    return Cause(kind, clause)


def _unless_an_echo(cause: Cause, echo: Found, causes: list[Cause], found: list[Found]) -> Cause:
    """At a planted edge, a fault shows again that is there without it, or in short vectors."""
    cell, finding = echo
    if finding.culprit or not table(finding.recipe).get("edge"):
        return cause
    for other, (its_cell, known) in zip(causes, found, strict=True):
        is_plainer = known.ordinary and not table(known.recipe).get("edge")
        if its_cell is cell and is_plainer and known.outcome == finding.outcome:
            return Cause(other.kind, "")
    return cause


def _by_size(cell: Cell, finding: Finding) -> Cause | None:
    """Most formulas multiply their inputs. Which term fails is not known, so none is named."""
    power = 4 if cell.mode == "second" else 2
    sizes = [mpf(np.abs(to_array(x)).max(initial=0)) for x in finding.inputs.values()]
    troubles = {out_of_range(size**power, FORMATS[cell.dtype]) for size in sizes}
    for trouble, words in (("overflows", "large"), ("underflows", "small")):
        if trouble in troubles:
            return Cause(trouble, f"at very {words} inputs{_example(cell, finding)}")
    return None


def _example(cell: Cell, finding: Finding) -> str:
    text = point(finding.inputs, finding.params, cell.dtype)
    return f", such as {code(text, _LONGEST_EXAMPLE)}" if text else ""


def _shared(
    causes: list[Cause | None], found: list[Found], neighbourhood: Callable[[Finding], str | None]
) -> list[Cause | None]:
    votes: dict[str | None, Counter[Cause]] = {}
    for cause, (_, finding) in zip(causes, found, strict=True):
        if cause and cause.kind in ("cancels", "overflows", "underflows"):
            votes.setdefault(neighbourhood(finding), Counter())[cause] += 1
    votes.pop(None, None)
    # The term was seen at another point, so it may not title this one.
    lent = {key: Cause(counts.most_common(1)[0][0].kind, "") for key, counts in votes.items()}
    return [c or lent.get(neighbourhood(f)) for c, (_, f) in zip(causes, found, strict=True)]


def _region_of(finding: Finding) -> str | None:
    return None if finding.ordinary else finding.region


def _extreme_zone_of(finding: Finding) -> str | None:
    zone = zone_of(finding.region)
    return None if zone == "ordinary" else zone


def _setting(cell: Cell) -> tuple[object, ...]:
    return cell.device, cell.dtype, cell.compiled, cell.sweep is None


def _fails_in(cell: Cell, region: str) -> bool:
    faults = ("hazard", "nonfinite", "wrong")
    return any(f.region == region and f.outcome in faults for f in cell.findings)


def _is_finite(finding: Finding) -> bool:
    return all(math.isfinite(x) for arg in finding.inputs.values() for x in to_array(arg).flat)
