"""From the flaws of whole arrays to findings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradharness.realsize.culprits import blame
from gradharness.realsize.flaws import Flaw, FlawKind
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.shrinking import Sighting
from gradharness.realsize.subject import Draw, Role, Subject
from gradharness.realsize.survey import ArraySurvey, ArrayTally
from gradharness.results.findings import is_fault
from gradharness.results.model import Culprit, Finding, Numbers

_MOST_SHAPES = 3  # that a finding names
_SUBJECTS = {"value": "{}", "reverse": "the gradient of {}", "forward": "the tangent of {}"}

# From a draw, and which of its numbers to print, to a script.
Scripter = Callable[[Draw, dict[str, Any]], str]


def findings_of(
    survey: ArraySurvey,
    tally: ArrayTally,
    dtype: str,
    mode: str,
    whole: Culprit | None,
    script: Scripter,
) -> Iterator[Finding]:
    for sighting in tally.sightings:
        flaws = [flaw for flaw in sighting.flaws if flaw.mode == mode]
        draw = survey.drawer.draw(sighting.recipe, dtype) if flaws else None
        blamed: dict[object, tuple[Culprit, str | None]] = {}
        for flaw in sorted(flaws, key=lambda flaw: flaw.kind is not FlawKind.BEHAVIOUR):
            finding = _finding(survey, sighting, flaw)
            finding.count = tally.repeats[flaw.key]
            if draw and is_fault(flaw.outcome):
                kind = flaw.outcome, flaw.kind, flaw.is_second, flaw.is_in_forward
                if whole and kind not in blamed:
                    has_spec = survey.reference is not None
                    blamed[kind] = blame(
                        survey.subject, draw, flaw, sighting.examined, whole, has_spec
                    )
                finding.culprit, finding.mend = blamed.get(kind, (None, None))
                finding.reproducer = script(draw, to_show(sighting.recipe, flaw))
            yield finding


def _finding(survey: ArraySurvey, sighting: Sighting, flaw: Flaw) -> Finding:
    recipe, results = sighting.recipe, list(sighting.examined.results)
    index = [] if flaw.index is None else [*map(int, np.unravel_index(flaw.index, flaw.shape))]
    place = flaw.array + (f"[{', '.join(map(str, index))}]" if index else "")
    shapes = _shapes(survey.subject, recipe)
    # A baseline knows a finding by its region, so that holds nothing which a seed could change.
    region = "".join(
        x if x.isalnum() or x in "._:" else "."
        for x in flaw.array.replace("'", "").replace("]", "")
    )
    return Finding(
        flaw.outcome,
        {},
        _numbers(flaw.got),
        _numbers(flaw.expected),
        "",
        region=f"array:{region}",
        entry="" if flaw.kind is FlawKind.BEHAVIOUR else _SUBJECTS[flaw.mode].format(place),
        way=recipe.in_words(shapes, results)
        + (", in a second backward pass" if flaw.is_second else ""),
        message=flaw.message,
        output=flaw.index or 0,
        truth=sighting.examined.truth or "differences",
        recipe=recipe.stored() | {"seed": survey.drawer.seed, "array": flaw.array, "index": index},
        confirmed=flaw.is_confirmed,
        error_map=flaw.error_map if is_fault(flaw.outcome) else None,
    )


def _shapes(subject: Subject, recipe: Recipe) -> dict[str, tuple[int, ...]]:
    """Of the arguments that were resized, and else of the first."""
    arguments = [x for x in subject.leaves.values() if x.role is Role.ARGUMENT]
    named = [x for x in arguments if x.name in recipe.shapes][:_MOST_SHAPES] or arguments[:1]
    return {x.name: tuple(recipe.shapes.get(x.name, x.example.shape)) for x in named}


def _numbers(number: complex | None) -> Numbers | None:
    if isinstance(number, complex):
        return [repr(number.real), repr(number.imag)]
    return None if number is None else repr(float(number))


def to_show(recipe: Recipe, flaw: Flaw) -> dict[str, Any]:
    shown = {"mode": flaw.mode, "array": flaw.array, "index": flaw.index, "again": flaw.is_second}
    seeds = {"cotangent": recipe.cotangent, "result": recipe.result}
    return shown | seeds
