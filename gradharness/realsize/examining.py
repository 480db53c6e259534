"""One recipe: call the function, find the truth, and judge each array."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from gradharness.backends.base import NotRun
from gradharness.errors import describe, is_validation
from gradharness.floats import FORMATS, Format
from gradharness.realsize import rule
from gradharness.realsize.comparing import Comparer, Standard, flaw_along_ties
from gradharness.realsize.drawing import Drawer
from gradharness.realsize.evidence import Evidence
from gradharness.realsize.faults import WRITE, Cause, Examined, Flaw
from gradharness.realsize.forward import forward_flaws, tangents_for
from gradharness.realsize.numbers import Array, Arrays, coarsest, format_of, is_finite, largest
from gradharness.realsize.pairing import Reference, other_results
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.sources import Sources
from gradharness.realsize.subject import Draw, Step, Subject
from gradharness.realsize.truths import Differenced, Replayed, Truth
from gradharness.results.findings import is_fault

NO_GRADIENT = "no gradient reaches any array from its results"


class Examiner:
    def __init__(
        self,
        subject: Subject,
        reference: Reference | None,
        drawer: Drawer,
        sources: Sources,
        standard: Standard,
    ) -> None:
        self._subject, self._reference, self._drawer = subject, reference, drawer
        self._sources, self._standard = sources, standard
        self._scales: dict[str, float] = {}  # by mode, at the example
        self._latest: tuple[object, Truth] | None = None

    def examine(self, recipe: Recipe, dtype: str, modes: Collection[str]) -> Examined:
        """In `value` and `reverse`, and in `forward` if the modes hold that."""
        draw, found = self._drawer.draw(recipe, dtype), Examined()
        may_be_rejected = recipe.shapes or recipe.edge or recipe.integers != "example"
        if self._reference and may_be_rejected and not self._reference.accepts(draw):
            return Examined(is_rejected=True)
        if self._latest and self._latest[0] != _numbers_of(recipe, dtype):
            self._latest = None  # before more memory is taken
        try:
            got = self._subject.step(draw, twice=True)
        except Exception as error:
            return _after_raising(recipe, error)
        found.results = {name: x.ndim for name, x in got.values.items()}
        found.rules, found.suspicion = got.rules, got.suspicion
        try:
            truth, is_new = self._truth(recipe, draw, dtype, got)
            mismatch = other_results(got.values, truth.centre.values)
        except Exception:
            if recipe.is_example:
                raise
            return Examined(is_rejected=True)
        if mismatch:
            return _with_error(replace(found, truth=truth.name), mismatch)
        found.truth, found.outcomes = truth.name, {"value": "pass", "reverse": "pass"}
        fmt = _coarsest_in(truth, dtype)
        evidence = Evidence(draw, truth, fmt, lambda: self._sources.widest(dtype))
        if any(map(_is_void, truth.centre.values.values())):
            self._without_value(recipe, got, evidence, found)
        elif _overflows(truth.centre.values, got.values):
            found.has_no_value = True
            if recipe.is_example:
                raise NotRun(f"the example's result overflows {dtype}")
        else:
            self._values(recipe, got, evidence, found)
            self._gradients(recipe, got, evidence, found, is_new)
            if "forward" in modes:
                self._tangents(draw, evidence, found)
        # Expanded rows are an edge that nobody meant to plant. And in half precision a sound
        # formula may lose at an edge what the plain one keeps.
        if recipe.layout == "expanded" or (recipe.edge and rule.is_half(fmt)):
            _excuse_rounding(found)
        return found

    def _truth(self, recipe: Recipe, draw: Draw, dtype: str, got: Step) -> tuple[Truth, bool]:
        """Recipes that differ in layout alone share theirs."""
        if self._latest and not self._sources.is_random:
            return self._latest[1], False
        truth = self._sources.truth(draw, dtype, got, _is_smooth(recipe))
        self._latest = _numbers_of(recipe, dtype), truth
        return truth, True

    def _scale(self, mode: str, recipe: Recipe, arrays: Arrays) -> float:
        """An edge may leave next to nothing of what the example has."""
        own = max(map(largest, arrays.values()), default=0.0)
        if recipe.is_example:
            self._scales[mode] = own
        return max(own, self._scales.get(mode, 0.0))

    def _values(self, recipe: Recipe, got: Step, evidence: Evidence, found: Examined) -> None:
        scale = self._scale("value", recipe, evidence.truth.centre.values)
        for place, (name, array) in enumerate(got.values.items()):
            pick = _result_at(place)
            found.add(
                Comparer("value", name, array, pick, evidence, self._standard, scale).flaw(True)
            )

    def _gradients(
        self, recipe: Recipe, got: Step, evidence: Evidence, found: Examined, is_new: bool
    ) -> None:
        truth = evidence.truth
        for name, by in got.writes:
            message = f"its {by} pass writes over {name}, and the framework is not told"
            flaw = Flaw("reverse", "wrong", f"{WRITE}{name}", Cause.BEHAVIOUR, message)
            found.add(replace(flaw, is_in_forward=by == "forward"))
        if isinstance(got.error, NotRun) or not (got.error or got.seeded):
            del found.outcomes["reverse"]
            found.not_run["reverse"] = str(got.error or NO_GRADIENT)
            return
        if got.error and not (got.is_second_error and got.writes):
            which = "a second" if got.is_second_error else "its"
            message = f"{which} backward pass raises {describe(got.error)}"
            found.add(Flaw("reverse", "error", "backward", Cause.BEHAVIOUR, message))
        if got.error and not got.is_second_error:
            return
        names = self._reached(got, truth)
        found.unreached = [leaf.name for leaf in self._subject.moving if leaf.name not in names]
        found.unreached += [x for k, x in enumerate(got.values) if k not in got.seeded]
        if not names:
            del found.outcomes["reverse"]
            found.not_run["reverse"] = NO_GRADIENT
            return
        scale = self._scale("reverse", recipe, truth.centre.gradients)
        if scale > coarsest(evidence.draw.arrays[name] for name in names).largest:
            return  # it rightly overflows, and that spoils what is computed from it
        self._by_entry(recipe, got, names, evidence, scale, found)
        if not any(is_fault(flaw.outcome) for flaw in found.flaws):
            found.add(flaw_along_ties(got.gradients, evidence))
        if isinstance(truth, Differenced) and is_new and _is_smooth(recipe):
            self._by_differences(truth, names, found)

    def _reached(self, got: Step, truth: Truth) -> list[str]:
        """A `detach` is honoured. Differences cannot see one, so they go by what was asked for."""
        unpaired = self._reference.unpaired if self._reference else ()
        is_blind = isinstance(truth, Differenced)
        return [
            leaf.name
            for leaf in self._subject.moving
            if leaf.name not in unpaired
            and (
                leaf.name in got.gradients
                or leaf.name in truth.centre.gradients
                or (is_blind and (leaf.asks_for_gradient or self._reference))
            )
        ]

    def _by_entry(
        self,
        recipe: Recipe,
        got: Step,
        names: list[str],
        evidence: Evidence,
        scale: float,
        found: Examined,
    ) -> None:
        is_value_finite = all(map(is_finite, got.values.values())) and recipe.layout != "expanded"
        may_be_edge = bool(recipe.edge) or recipe.is_example
        for name in names:
            array = evidence.draw.arrays[name]
            own = got.gradients.get(name, np.broadcast_to(np.zeros((), array.dtype), array.shape))
            for answer in (own, *filter(lambda x: x is not None, [got.second.get(name)])):
                pick = _gradient_of(name)
                flaw = Comparer(
                    "reverse", name, answer, pick, evidence, self._standard, scale, may_be_edge
                ).flaw(is_value_finite)
                if flaw and is_fault(flaw.outcome) and answer is not own:
                    flaw = None if got.writes else replace(flaw, is_second=True, cause=Cause.LOGIC)
                found.add(flaw)
                if flaw and is_fault(flaw.outcome):
                    break

    def _by_differences(self, truth: Differenced, names: list[str], found: Examined) -> None:
        faulty = {flaw.array for flaw in found.flaws if is_fault(flaw.outcome)}
        standard = self._standard
        slack = max(rule.imprecise_share(truth.fmt, standard.example), standard.tolerance.rtol)
        if rule.is_half(standard.example):
            slack = max(slack, rule.imprecise_share(standard.example))
        for slip in truth.slips([name for name in names if name not in faulty], slack):
            ((name, direction),) = slip.direction.items()
            gap, length = abs(slip.slope.got - slip.slope.expected), np.abs(direction).sum()
            if gap > standard.tolerance.atol * length:
                found.add(
                    Flaw("reverse", "wrong", name, Cause.LOGIC, "", direction.shape, slip=slip)
                )
        if not truth.is_resolved and found.outcomes["reverse"] == "pass":
            found.outcomes["reverse"] = "unspecified"

    def _without_value(
        self, recipe: Recipe, got: Step, evidence: Evidence, found: Examined
    ) -> None:
        """That is outside the domain, unless it is the example or the values have a limit there."""
        results = enumerate(got.values.items())
        broken = [(place, name, x) for place, (name, x) in results if _is_void(x)]
        # An infinity is a pole, or is meant.
        has_nan = any(np.isnan(x).any() for _, _, x in broken)
        if broken and not (recipe.is_example or (has_nan and evidence.limit)):
            found.has_no_value = True
            return
        outcome = "nonfinite" if broken and evidence.has_one_limit else "hazard"
        for place, name, array in broken[:1]:
            flaw = _first_broken("value", outcome, name, array)
            if flaw and evidence.limit and outcome == "nonfinite":
                flaw.expected = _result_at(place)(evidence.limit).flat[flaw.index].item()
            found.add(flaw)
        for name, gradient in got.gradients.items():
            found.add(_first_broken("reverse", outcome, name, gradient))
        found.has_no_value = not found.flaws

    def _tangents(self, draw: Draw, evidence: Evidence, found: Examined) -> None:
        curved = {k: x for k, x in self._drawer.surfaces.items() if x == "symmetric"}
        tangents = tangents_for(self._subject, draw, {**curved, **self._drawer.declared})
        try:
            if not tangents:
                raise NotRun("forward mode needs an argument to differentiate by")
            if found.not_run.get("reverse") == NO_GRADIENT:
                raise NotRun(NO_GRADIENT)
            got = self._subject.tangents(draw, tangents)
        except Exception as error:
            why = str(error) if isinstance(error, NotRun) else describe(error)
            found.not_run["forward"] = f"no forward mode: {why}"
            return
        found.outcomes["forward"] = "pass"
        is_right = not is_fault(found.outcomes.get("reverse", "error"))
        for flaw in forward_flaws(got, tangents, evidence, self._standard, is_right):
            found.add(flaw)


def _numbers_of(recipe: Recipe, dtype: str) -> object:
    """What decides the truth."""
    return dtype, Recipe(shapes=recipe.shapes) if recipe.keeps_numbers else recipe


def _is_smooth(recipe: Recipe) -> bool:
    return recipe.edge in ("", "gap", "range") and recipe.layout != "expanded"


def _result_at(place: int) -> Callable[[Step], Array]:
    return lambda step: [*step.values.values()][place]


def _gradient_of(name: str) -> Callable[[Step], Array | None]:
    return lambda step: step.gradients.get(name)


def _coarsest_in(truth: Truth, dtype: str) -> Format:
    inner = truth.replay.dtypes if isinstance(truth, Replayed) else ()
    return max((FORMATS[name] for name in (dtype, *inner)), key=lambda fmt: fmt.eps)


def _is_void(array: Array) -> bool:
    """−inf may be a mask that was passed on."""
    return not is_finite(array) and bool((~np.isfinite(array) & (array != -np.inf)).any())


def _overflows(truths: Arrays, got: Arrays) -> bool:
    pairs = zip(truths.values(), got.values(), strict=True)
    return any(not is_finite(own) and largest(x) > format_of(own).largest for x, own in pairs)


def _first_broken(mode: str, outcome: str, name: str, array: Array) -> Flaw | None:
    broken = ~np.isfinite(array) & ((array != -np.inf) | (mode != "value"))
    if not broken.any():
        return None
    index = int(np.argmax(broken))
    got = complex(array.flat[index]) if array.dtype.kind == "c" else float(array.flat[index])
    return Flaw(mode, outcome, name, Cause.NONFINITE, "", array.shape, index, got)


def _after_raising(recipe: Recipe, error: Exception) -> Examined:
    """It may refuse a shape, a layout or an index in any way, but a value only by validation."""
    if recipe.is_example:
        raise error
    if recipe.varied != "values" or is_validation(error) or isinstance(error, NotRun):
        return Examined(is_rejected=True)
    return _with_error(Examined(), f"it raises {describe(error)}")


def _with_error(found: Examined, message: str) -> Examined:
    for mode in ("value", "reverse"):
        found.add(Flaw(mode, "error", "forward", Cause.BEHAVIOUR, message, is_in_forward=True))
    return found


def _excuse_rounding(found: Examined) -> None:
    flaws, found.flaws = found.flaws, []
    found.outcomes = dict.fromkeys(found.outcomes, "pass")
    for flaw in flaws:
        found.add(replace(flaw, outcome="imprecise") if flaw.cause is Cause.ROUNDING else flaw)
