"""Reverse mode at one draw: what the backward pass did, and each gradient that it gave."""

from dataclasses import dataclass, replace

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.errors import describe
from gradharness.realsize import rule
from gradharness.realsize.comparing import Comparer, Standard
from gradharness.realsize.drawing import Planted
from gradharness.realsize.evidence import ArrayEvidence
from gradharness.realsize.flaws import WRITE, Examined, Flaw, FlawKind
from gradharness.realsize.numbers import Array, Arrays, coarsest, dot, is_finite, wide
from gradharness.realsize.pairing import Reference
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Step
from gradharness.realsize.truths import Differenced
from gradharness.results.findings import is_fault

NO_GRADIENT = "no gradient reaches any array from its results"


@dataclass
class Reverse:
    recipe: Recipe
    got: Step
    evidence: ArrayEvidence
    standard: Standard
    reference: Reference | None
    found: Examined  # which it adds to

    def judge(self, scale: float, by_differences: bool) -> None:
        """`scale` is the size of the whole gradient."""
        got, found, truth = self.got, self.found, self.evidence.truth
        self._behaviour()
        names = self._reached() if got.seeded else []
        if isinstance(got.error, NotRun) or not (got.error or names):
            del found.outcomes["reverse"]
            found.not_run["reverse"] = str(got.error or NO_GRADIENT)
        if not names or (got.error and not got.is_second_error):
            return
        found.unreached = [leaf.name for leaf in truth.subject.moving if leaf.name not in names]
        found.unreached += [x for place, x in enumerate(got.values) if place not in got.seeded]
        if scale > coarsest(truth.draw.arrays[name] for name in names).largest:
            return  # it rightly overflows, and that spoils what is computed from it
        for name in names:
            self._by_entry(name, scale)
        if not self._faulty():
            found.add(_flaw_along_ties(got.gradients, self.evidence, scale))
        if isinstance(truth, Differenced) and by_differences:
            self._by_differences(truth, [name for name in names if name not in self._faulty()])

    def _faulty(self) -> set[str]:
        return {flaw.array for flaw in self.found.flaws if is_fault(flaw.outcome)}

    def _behaviour(self) -> None:
        got = self.got
        for name, by in got.writes:
            message = f"its {by} pass writes over {name}, and the framework is not told"
            flaw = Flaw("reverse", "wrong", f"{WRITE}{name}", FlawKind.BEHAVIOUR, message)
            self.found.add(replace(flaw, is_in_forward=by == "forward"))
        if got.error and not isinstance(got.error, NotRun):
            which = "a second" if got.is_second_error else "its"
            message = f"{which} backward pass raises {describe(got.error)}"
            self.found.add(Flaw("reverse", "error", "backward", FlawKind.BEHAVIOUR, message))

    def _reached(self) -> list[str]:
        """A `detach` is honoured. Differences cannot see one, so they go by what was asked for."""
        truth, moving = self.evidence.truth, self.evidence.truth.subject.moving
        reached = {*self.got.gradients, *truth.centre.gradients}
        if isinstance(truth, Differenced):
            reached |= {leaf.name for leaf in moving if leaf.asks_for_gradient or self.reference}
        reached -= set(self.reference.unpaired if self.reference else ())
        return [leaf.name for leaf in moving if leaf.name in reached]

    def _by_entry(self, name: str, scale: float) -> None:
        got, recipe, array = self.got, self.recipe, self.evidence.draw.arrays[name]
        is_value_finite = all(map(is_finite, got.values.values())) and recipe.layout != "expanded"
        may_be_edge = bool(recipe.edge) or recipe.is_example

        def pick(step: Step) -> Array | None:
            return step.gradients.get(name)

        def flaw_in(gradient: Array) -> Flaw | None:
            rest = self.evidence, self.standard, scale, may_be_edge
            return Comparer("reverse", name, gradient, pick, *rest).flaw(is_value_finite)

        zeros = np.broadcast_to(np.zeros((), array.dtype), array.shape)
        self.found.add(flaw_in(got.gradients.get(name, zeros)))
        is_open = name in got.second and name not in self._faulty()
        if is_open and (flaw := flaw_in(got.second[name])) and is_fault(flaw.outcome):
            self.found.add(replace(flaw, is_second=True, kind=FlawKind.LOGIC))

    def _by_differences(self, truth: Differenced, names: list[str]) -> None:
        example, tolerance, found = self.standard.example, self.standard.tolerance, self.found
        slack = max(rule.imprecise_share(truth.fmt, example), tolerance.rtol)
        if rule.is_half(example):
            slack = max(slack, rule.imprecise_share(example))
        for slip in truth.slips(names, slack):
            ((name, direction),) = slip.direction.items()
            if abs(slip.slope.got - slip.slope.expected) > tolerance.atol * np.abs(direction).sum():
                flaw = Flaw("reverse", "wrong", name, FlawKind.LOGIC, shape=direction.shape)
                found.add(replace(flaw, slip=slip))
        if not truth.is_resolved and found.outcomes["reverse"] == "pass":
            found.outcomes["reverse"] = "unspecified"


def _flaw_along_ties(gradients: Arrays, evidence: ArrayEvidence, scale: float) -> Flaw | None:
    """However tied entries share a gradient, the shares have one right sum."""
    draw = evidence.draw
    if not isinstance(draw, Planted) or not draw.together or rule.is_half(evidence.fmt):
        return None
    if not draw.together.keys() <= gradients.keys() or not (beside := evidence.beside):
        return None

    def total(found: Arrays) -> float:
        return sum(dot(found[k], x) for k, x in draw.together.items() if k in found)

    got = total(gradients)
    terms = [wide(gradients[name]) * own for name, own in draw.together.items()]
    allowed = 2 * rule.LARGEST_SHARE * np.sqrt(sum(dot(x, x) for x in terms))
    # Equal entries round alike, so their errors add up.
    count = sum(float(np.abs(x).sum()) for x in draw.together.values())
    allowed += (rule.imprecise_share(evidence.fmt) + count * evidence.fmt.eps) * scale
    if scale <= (rounding := rule.rounding_of(evidence.fmt)):  # it is constant
        allowed += count * rounding
    if not abs(got - total(beside.gradients)) > allowed:
        return None
    totals = [total(step.gradients) for step in (beside, *evidence.samples())]
    if not abs(got - np.mean(totals)) > allowed + rule.SPREADS * np.ptp(totals):
        return None
    message = "summed over the tied entries, whose shares do not add up"
    name = next(iter(draw.together))
    return Flaw("reverse", "wrong", name, FlawKind.LOGIC, message, got=got, expected=totals[0])
