"""A draw at which the truth has no value: outside the domain, or a NaN that should not be."""

import numpy as np

from gradharness.realsize.comparing import result_at
from gradharness.realsize.error_maps import map_of
from gradharness.realsize.evidence import ArrayEvidence
from gradharness.realsize.flaws import Examined, Flaw, FlawKind
from gradharness.realsize.numbers import Array, Arrays, format_of, is_finite, largest, wide
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Step


def _void_entries(array: Array) -> Array:
    """−inf may be a mask that was passed on."""
    return ~np.isfinite(array) & (array != -np.inf)


def is_outside(values: Arrays) -> bool:
    return any(not is_finite(x) and _void_entries(x).any() for x in values.values())


def overflows(truths: Arrays, got: Arrays) -> bool:
    pairs = zip(truths.values(), got.values(), strict=True)
    return any(not is_finite(own) and largest(x) > format_of(own).largest for x, own in pairs)


def judge_outside(recipe: Recipe, got: Step, evidence: ArrayEvidence, found: Examined) -> None:
    """It fails at the example, where the values have a limit, and where its own value is finite."""
    results = enumerate(got.values.items())
    broken = [(place, name, x) for place, (name, x) in results if _void_entries(x).any()]
    has_nan = any(np.isnan(x).any() for _, _, x in broken)  # an infinity is a pole, or is meant
    if has_nan and not recipe.edge and evidence.truth.subject.shows_fresh_memory(evidence.draw):
        _, name, array = broken[0]
        flaw = _first("value", "nonfinite", name, array, np.isnan(array))
        flaw.message, flaw.is_in_forward = "it comes from memory that was never written", True
        found.add(flaw)
        return
    if broken and not (recipe.is_example or (has_nan and evidence.limit)):
        found.has_no_value = True
        return
    outcome = "nonfinite" if broken and evidence.has_one_limit else "hazard"
    for place, name, array in broken[:1]:
        flaw = _first("value", outcome, name, array, _void_entries(array))
        if evidence.limit and outcome == "nonfinite":
            flaw.expected = result_at(place)(evidence.limit).flat[flaw.index].item()
        found.add(flaw)
    for name, gradient in got.gradients.items():
        if not is_finite(gradient):
            found.add(_first("reverse", outcome, name, gradient, ~np.isfinite(gradient)))
    found.has_no_value = not found.flaws


def _first(mode: str, outcome: str, name: str, array: Array, entries: Array) -> Flaw:
    index = int(np.argmax(entries))
    got = wide(array.flat[index]).item()
    flaw = Flaw(mode, outcome, name, FlawKind.NONFINITE, "", array.shape, index, got)
    flaw.error_map = map_of(entries)
    return flaw
